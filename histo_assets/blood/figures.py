"""Figures of the blood models."""

from pathlib import Path
from textwrap import fill

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_caveat, age_kind_of
from histo_assets.figures.estimates import WEAK_MODEL
from histo_assets.figures.style import GREY, PALETTE, figure

_TOP_TISSUES, _TOP_GENES, _PANELS_ACROSS = 6, 15, 3


def marked(rows: pl.DataFrame, column: str) -> list[str]:
    return [name if good else f"{name} \u2020" for name, good in rows.select(column, "beats_null").rows()]


def footnote(rows: pl.DataFrame, *more: str) -> str:
    weak = None if rows["beats_null"].all() else WEAK_MODEL
    return " ".join(filter(None, [*more, weak, age_caveat(age_kind_of(rows))]))


def draw_performance(metrics: pl.DataFrame, path: Path) -> None:
    rows = metrics.sort("r2", "tissue")
    y = np.arange(len(rows))
    colours = [PALETTE[0] if good else GREY for good in rows["beats_null"]]
    note = footnote(rows, "Held-out donors; lines are 95% intervals.")
    with figure(path, 8, 1.5 + 0.2 * len(rows), note) as drawing:
        left, right = drawing.subplots(1, 2, sharey=True)
        for axes, name in ((left, "r2"), (right, "mae_years")):
            axes.hlines(y, rows[f"{name}_low"], rows[f"{name}_high"], colours, linewidth=1)
            axes.scatter(rows[name], y, 14, colours, zorder=3)
        left.axvline(0, color="black", linewidth=0.5)
        left.plot(rows["null_r2"], y, "x", color=PALETTE[1], markersize=4, label="Shuffled gaps")
        right.plot(rows["null_mae_years"], y, "x", color=PALETTE[1], markersize=4)
        right.plot(rows["zero_mae_years"], y, "|", color="black", label="Guessing zero")
        names = [
            f"{name} (n = {n})" for name, n in zip(marked(rows, "tissue"), rows["n_donors"], strict=True)
        ]
        left.set_yticks(y, names)
        left.set(xlabel="R\u00b2 of the tissue's gap from blood", ylim=(-0.7, len(rows) - 0.3))
        right.set(xlabel="Mean absolute error (years)")
        drawing.legend(loc="outside upper right", ncols=2)


def draw_top_genes(genes: pl.DataFrame, metrics: pl.DataFrame, path: Path) -> None:
    best = metrics.sort("r2", "tissue", descending=True).head(_TOP_TISSUES)
    across = 2 if len(best) <= 4 else _PANELS_ACROSS
    down = -(-len(best) // across)
    note = footnote(
        best, "The largest weights of the most accurate models. A weight is not a test of a gene."
    )
    with figure(path, 8, 0.5 + 2.7 * down, note) as drawing:
        for at, (tissue, title) in enumerate(zip(best["tissue"], marked(best, "tissue"), strict=True)):
            top = genes.filter(tissue=tissue).head(_TOP_GENES).sort("years_per_sd")
            axes = drawing.add_subplot(down, across, at + 1)
            colours = [PALETTE[int(weight > 0)] for weight in top["years_per_sd"]]
            axes.barh(range(len(top)), top["years_per_sd"], color=colours, tick_label=top["gene"].to_list())
            axes.locator_params("x", nbins=4)
            axes.ticklabel_format(axis="x", scilimits=(-3, 3))
            axes.set(title=fill(title, 28), xlabel="Years of gap per SD")
