"""Figures of the user's own variables, of changes within donors, and of survival."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.analyses.own_variables.changes import EVERYONE, first_and_last
from histo_assets.analyses.own_variables.effects import WITHIN
from histo_assets.analyses.own_variables.question import Question
from histo_assets.analyses.own_variables.read import Variable
from histo_assets.figures.effects import (
    FOREST_KEY,
    ROW_INCHES,
    SIGNIFICANT_Q,
    caveats,
    effects_figure,
    forest,
    interval,
)
from histo_assets.figures.rendering import render
from histo_assets.figures.style import GREY, PALETTE, clipped
from histo_assets.stats.regression import free_of
from histo_assets.verdicts import MARK, findings_first, holds

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

_MOST_ROWS, _COLUMNS, _MOST_PANELS, _MOST_POINTS = 25, 3, 3, 1000
_PLOT_LEFT, _PLOT_WIDTH = 400, 280
_PER_SD_KEY = "Numbers and grades are drawn per SD, so that they share an axis; the table has them per unit."

LEVEL_WORDS = pl.concat_str("level", "reference", separator=" against ", ignore_nulls=True) + pl.when(
    pl.col("comparison") == WITHIN
).then(pl.lit(f", {WITHIN}")).otherwise(pl.lit(""))


def ranked(effects: pl.DataFrame) -> pl.DataFrame:
    return findings_first(effects.drop_nulls("p").sort("p", maintain_order=True))


def draw_effects(path: Path, effects: pl.DataFrame, question: Question) -> None:
    """The strongest effects, and the donors behind the first few."""
    shown = ranked(effects)
    pairs = shown.unique(["tissue", "variable"], keep="first", maintain_order=True).head(_MOST_PANELS)
    variables = {variable.name: variable for variable in question.variables}
    key = "Below: each donor's adjusted gap, with means and their 95% intervals."
    for axes, row in _forest_and_panels(path, shown, "Difference in age gap (years)", pairs, key):
        _draw_donors(axes, question, variables[row["variable"]], question.gaps.filter(tissue=row["tissue"]))


def draw_changes(path: Path, changes: pl.DataFrame, question: Question) -> None:
    tissues = changes.filter(variable=EVERYONE).sort("p", nulls_last=True).head(_MOST_PANELS)
    label, key = "Change in age gap from first to last biopsy (years)", "Below: a line for each donor."
    for axes, row in _forest_and_panels(path, ranked(changes), label, tissues, key):
        ends = first_and_last(question.gaps.filter(tissue=row["tissue"])).pivot(
            "is_last", index="donor_id", values="gap_adj", aggregate_function="mean"
        )
        lines = ends.select("false", "true").to_numpy().T
        axes.plot([0, 1], lines[:, :_MOST_POINTS], color=GREY, linewidth=0.4, alpha=0.4, rasterized=True)
        axes.plot([0, 1], lines.mean(axis=1), color=PALETTE[1], marker="o")
        axes.set_xticks([0, 1], ["First", "Last"])
        axes.set(xlim=(-0.2, 1.2), ylabel="Age gap (years)")


def _forest_and_panels(
    path: Path, effects: pl.DataFrame, label: str, panels: pl.DataFrame, key: str
) -> Iterator[tuple[Axes, dict]]:
    rows = effects.head(_MOST_ROWS)
    level = (
        pl.when(pl.col("variable_sd").is_null())
        .then(LEVEL_WORDS)
        .otherwise(LEVEL_WORDS.str.replace("^per [^,]*", "per SD"))
    )
    names = ["tissue"] * (effects["tissue"].n_unique() > 1) + ["variable", level]
    per_sd = rows.with_columns(pl.col(interval("years")) * pl.col("variable_sd").fill_null(1))
    keys = [FOREST_KEY, *[_PER_SD_KEY] * bool(rows["variable_sd"].count()), key]
    keys += [f"The {len(rows)} smallest p of {len(effects):,} results."] * (len(rows) < len(effects))
    heights = 0.6 + ROW_INCHES * max(len(rows), 2), 2.3
    with effects_figure(path, effects, 7.5, sum(heights) + 0.5, " ".join(keys)) as drawing:
        top, bottom = drawing.subfigures(2, 1, squeeze=False, height_ratios=heights)[:, 0]
        if len(rows):
            forest(top.subplots(), per_sd, pl.concat_str(names, separator=": "), interval("years"), label)
        for axes, row in zip(_grid(bottom, len(panels)), panels.rows(named=True), strict=True):
            axes.set_title(clipped(row["tissue"], 32))
            yield axes, row


def _grid(drawing: FigureBase, n_panels: int) -> list[Axes]:
    n_columns = min(_COLUMNS, n_panels)
    return [drawing.add_subplot(-(-n_panels // n_columns), n_columns, at + 1) for at in range(n_panels)]


def _draw_donors(axes: Axes, question: Question, variable: Variable, rows: pl.DataFrame) -> None:
    cells = variable.cells[rows["row"]]
    x = cells.replace_strict(list(variable.levels), range(len(variable.levels))) if variable.levels else cells
    gap = free_of(rows, "gap_adj", question.covariates_of(variable, rows))
    points = rows.select("donor_id", x=x.cast(pl.Float64), gap=gap).drop_nulls("x")
    points = points.group_by("donor_id", "x", maintain_order=True).mean()
    shown = points.head(_MOST_POINTS)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(shown)) * bool(variable.levels)
    axes.scatter(shown["x"] + jitter, shown["gap"], s=6, c=GREY, alpha=0.4, linewidths=0, rasterized=True)
    group = pl.col("x") if variable.levels else ((pl.col("x").rank("min") - 1) * 5 // pl.len())
    means = points.group_by(group.alias("group"), maintain_order=True).agg(
        pl.mean("x", "gap"), margin=1.96 * pl.std("gap") / pl.len().sqrt()
    )
    axes.errorbar(
        means["x"], means["gap"], means["margin"].fill_null(0), color=PALETTE[1], fmt="o", markersize=4
    )
    if variable.levels:
        axes.set_xticks(
            range(len(variable.levels)),
            [clipped(level, 16) for level in variable.levels],
            rotation=30,
            ha="right",
        )
    axes.set(xlabel=clipped(variable.name, 32), ylabel="Adjusted age gap (years)")


def variable_figures(effects: pl.DataFrame) -> Iterator[tuple[str, bytes]]:
    """Each variable, and all its results. From a template, since matplotlib would take a minute for 200."""
    low = pl.min_horizontal(pl.min("low_years").over("variable"), 0)
    scale = _PLOT_WIDTH / (pl.max_horizontal(pl.max("high_years").over("variable"), 0) - low)
    placed = effects.with_columns(
        ((pl.col(interval("years")) - low) * scale + _PLOT_LEFT).round(1).name.prefix("x_"),
        zero=(_PLOT_LEFT - low * scale).round(1),
        label=pl.format("{}: {}", "tissue", LEVEL_WORDS),
        is_found=(pl.col("q") < SIGNIFICANT_Q).fill_null(value=False),
        holds=holds(effects),
    )
    shared = {"keys": [FOREST_KEY, caveats(effects)], "colours": [*PALETTE[:2], GREY], "mark": MARK}
    for name, rows in placed.rows_by_key("variable", named=True).items():
        yield name, render("effects.svg", title=name, rows=rows, clipped=clipped, **shared)


def draw_survival(path: Path, effects: pl.DataFrame, donors: pl.DataFrame, time_label: str) -> None:
    from statsmodels.duration.survfunc import SurvfuncRight

    n_rows = -(-len(effects) // _COLUMNS)
    key = "Kaplan-Meier curves for thirds of the donors by adjusted gap. HR: the Cox model's hazard ratio."
    with effects_figure(path, effects, 7.5 if len(effects) > 1 else 5, 0.7 + 2.6 * n_rows, key) as drawing:
        panels = _grid(drawing, len(effects))
        for axes, row, counts in zip(panels, effects.rows(named=True), holds(effects), strict=True):
            third = (pl.col("gap_adj").rank("ordinal") - 1) * 3 // pl.len()
            thirds = (
                donors.filter(tissue=row["tissue"])
                .with_columns(third=third)
                .sort("third")
                .partition_by("third")
            )
            names = zip(
                ("Youngest-looking", "Middle", "Oldest-looking"), (PALETTE[0], GREY, PALETTE[1]), strict=True
            )
            for group, (name, colour) in zip(thirds, names, strict=True):
                curve = SurvfuncRight(group["time"].to_numpy(), group["event"].to_numpy().astype(int))
                times, shares = [0, *curve.surv_times, max(group["time"])], [1, *curve.surv_prob]
                axes.step(times, [*shares, shares[-1]], where="post", color=colour, label=name)
            ratio = (
                "HR {hazard_ratio:.2f} ({hazard_ratio_low:.2f} to {hazard_ratio_high:.2f}) per "
                "{per_years:g} years"
            )
            title = f"{clipped(row['tissue'], 32)}{f' {MARK}' * (not counts)}\n{ratio.format(**row)}"
            axes.set_title(title, size=8)
            axes.set(xlabel=clipped(time_label, 32), ylabel="Share without the event", ylim=(0, 1.02))
        panels[0].legend(fontsize=7)
