"""Ischemic time against age and the age gap, as a figure."""

from pathlib import Path

import polars as pl

from histo_assets.figures.effects import FOREST_KEY, effects_figure, forest, forest_height, interval
from histo_assets.figures.style import GREY

_MEASURES = {"age": "Age (years)", "gap_adj": "Age gap (years)"}


def draw_ischemia(path: Path, effects: pl.DataFrame) -> None:
    tissues = effects.unique("tissue").sort("tissue").with_row_index("number", 1)
    height = forest_height(len(tissues))
    key = f"{FOREST_KEY} Below the dashed line, ischemic time explains more of the features than age does."
    with effects_figure(path, effects, 7.5, height + 3.2, key) as drawing:
        above, below = drawing.subfigures(2, height_ratios=[height, 3.4], squeeze=False).flat
        for axes, (measure, label) in zip(above.subplots(1, 2, sharey=True), _MEASURES.items(), strict=True):
            rows = tissues.select("number", "tissue").join(
                effects.filter(measure=measure), on="tissue", how="left", maintain_order="left"
            )
            names = pl.format("{} [{}]", "tissue", "number")
            forest(axes, rows, names, interval("years"), f"{label}\nper hour of ischemic time")
        axes = below.subplots()
        points = tissues.select("number", "ischemic_percent", "age_percent").drop_nulls()
        axes.scatter(points["ischemic_percent"], points["age_percent"], s=14)
        for number, *place in points.rows():
            axes.annotate(str(number), tuple(place), (3, 2), textcoords="offset points", fontsize=6)
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--")
        axes.set(xlabel="Variance explained by ischemic time (%)", ylabel="Variance explained by age (%)")
        limits = (*axes.get_xlim(), *axes.get_ylim())
        axes.set(xlim=(min(limits), max(limits)), ylim=(min(limits), max(limits)), aspect="equal")
