"""Figures of blood gaps in disease."""

from pathlib import Path
from textwrap import fill

import numpy as np
import polars as pl

from histo_assets.blood.figures import footnote, marked
from histo_assets.figures.effects import SIGNIFICANT_Q
from histo_assets.figures.style import DIVERGING, GREY, PALETTE, figure

_LABELLED = 6


def draw_heatmap(effects: pl.DataFrame, path: Path) -> None:
    """Only what was computed is drawn: a contrast without controls stays empty."""
    effects = effects.sort("organ", "disease")
    organs = effects.unique("organ", maintain_order=True)
    diseases = effects["disease"].unique().sort().to_list()
    y, x = (effects[name].rank("dense").to_numpy() - 1 for name in ("organ", "disease"))
    note = footnote(effects, f"* q < {SIGNIFICANT_Q}, two-sided. Hatched: no controls to compare with.")
    width, height = max(7, 2.8 + 0.8 * len(diseases)), 2.6 + 0.22 * len(organs)
    with figure(path, width, height, note) as drawing:
        panels = drawing.subplots(1, 2, sharey=True)
        sizes = np.abs(effects.select("effect_years", "pooled_effect_years").to_numpy())
        limit = np.nanmax(sizes, initial=0.01)
        titles = {"": "Within series", "pooled_": "Pooled over series\n(confounded by batch)"}
        for axes, (prefix, title) in zip(panels, titles.items(), strict=True):
            grid = np.full((len(organs), len(diseases)), np.nan)
            grid[y, x] = effects[f"{prefix}effect_years"].to_numpy()
            axes.patch.set(hatch="////", edgecolor="#cccccc")
            edges = (np.arange(count + 1) - 0.5 for count in grid.shape[::-1])
            cells = axes.pcolormesh(*edges, grid, cmap=DIVERGING, vmin=-limit, vmax=limit)
            for at in np.flatnonzero(effects[f"{prefix}q"].to_numpy() < SIGNIFICANT_Q):
                colour = "white" if abs(grid[y[at], x[at]]) > 0.6 * limit else "black"
                axes.plot(x[at], y[at], marker=(6, 2, 0), color=colour, markersize=5, markeredgewidth=0.8)
            names = [fill(name, 30) for name in diseases]
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
            axes.set(title=title, ylim=(len(organs) - 0.5, -0.5))
        panels[0].set_yticks(range(len(organs)), marked(organs, "organ"))
        drawing.colorbar(cells, ax=panels, label="Cases minus controls (years)")


def draw_volcano(effects: pl.DataFrame, path: Path) -> None:
    """The strongest findings are numbered, since names would overlap."""
    rows = effects.drop_nulls("p").sort("p", "disease", "organ")
    rows = rows.with_columns(height=-pl.col("p").clip(1e-300).log10())
    is_found = pl.col("q") < SIGNIFICANT_Q
    with figure(path, 7, 3.8, footnote(effects, "Within series.")) as drawing:
        axes = drawing.subplots()
        for chosen, marker, colour, label in (
            (is_found & pl.col("beats_null"), "o", PALETTE[1], f"q < {SIGNIFICANT_Q}"),
            (~is_found & pl.col("beats_null"), "o", GREY, f"q \u2265 {SIGNIFICANT_Q}"),
            (~pl.col("beats_null"), "x", GREY, "Weak model \u2020"),
        ):
            if len(matching := rows.filter(chosen)):
                face = "none" if colour == GREY else colour
                axes.plot(
                    matching["effect_years"],
                    matching["height"],
                    marker,
                    color=colour,
                    mfc=face,
                    ms=4,
                    label=label,
                )
        for number, row in enumerate(rows.filter(is_found, "beats_null").head(_LABELLED).rows(named=True), 1):
            place = (row["effect_years"], row["height"])
            axes.annotate(str(number), place, (4, 2), textcoords="offset points")
            axes.plot([], [], " ", label=fill(f"{number}  {row['disease']}: {row['organ']}", 36))
        axes.axvline(0, color="black", linewidth=0.5)
        axes.set(xlabel="Cases minus controls (years)", ylabel="Certainty (\u2212log\u2081\u2080 p)")
        if len(rows):
            drawing.legend(loc="outside right upper")
