"""Figures of how slides, donors and tissues relate to each other."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.reports.effects import (
    HEATMAP_KEY,
    effects_figure,
    forest_height,
    heatmap,
    heatmap_size,
    short,
)
from histo_assets.reports.style import GREY, PALETTE, SEQUENTIAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TURNS, _SHAPELESS_AREA = 8, 6
# Without the palette's yellow, which small points lose on white.
_COLOURS = (*PALETTE[:6], PALETTE[7], GREY)
_MAP_PANELS = {
    "organ": "Organ",
    "age": "Age (years)",
    "sex": "Sex",
    "hardy_scale": "Hardy scale",
    "n_tiles": "Tiles",
}


def draw_variance(path: Path, table: pl.DataFrame) -> None:
    ranked = table.with_columns(mean=pl.col("percent").mean().over("label")).sort(
        "mean", "label", descending=True, nulls_last=True
    )
    shown = ranked.filter(
        pl.col("label").is_in(ranked["label"].unique(maintain_order=True).head(30).to_list())
    )
    mark = pl.when("has_few_donors").then(pl.lit("*")).otherwise(pl.lit(""))
    total = pl.col("model_percent").round(1).cast(pl.String).fill_null("?")
    shown = shown.with_columns(tissue=pl.format("{} ({}%){}", "tissue", total, mark))
    key = f"{HEATMAP_KEY} Colour is on a root scale. In brackets: all factors together."
    key += " *Few donors for so many factors." * table["has_few_donors"].any()
    with effects_figure(path, table, *heatmap_size(shown, "label"), key) as drawing:
        heatmap(
            drawing.subplots(), shown, "label", "tissue", "percent", "Variance explained (%)", is_signed=False
        )


def draw_gap_correlations(path: Path, pairs: pl.DataFrame) -> None:
    both = pl.concat([pairs, pairs.with_columns(tissue="other_tissue", other_tissue="tissue")]).sort(
        "other_tissue"
    )
    with effects_figure(path, pairs, *heatmap_size(both, "other_tissue"), HEATMAP_KEY) as drawing:
        heatmap(drawing.subplots(), both, "other_tissue", "tissue", "r", "Partial r of age gaps")


def draw_outliers(path: Path, outliers: pl.DataFrame) -> None:
    counts = outliers["dominant_tissue"].value_counts().sort("count", "dominant_tissue")
    is_mapped = outliers["umap_1"].count() > 0
    height = forest_height(len(counts))
    with effects_figure(
        path, outliers, 8, height + 3.5 * is_mapped, "Donors with an outlying age gap."
    ) as drawing:
        parts = drawing.subfigures(
            1 + is_mapped, height_ratios=[height, 3.5][: 1 + is_mapped], squeeze=False
        )[:, 0]
        axes = parts[0].subplots()
        axes.barh(
            range(len(counts)),
            counts["count"],
            tick_label=[short(name) for name in counts["dominant_tissue"]],
        )
        axes.locator_params(axis="x", integer=True)
        axes.margins(y=0.01)
        axes.set_xlabel("Donors, by their most outlying tissue")
        if is_mapped:
            left, right = parts[1].subplots(1, 2)
            _scatter(left, outliers, "umap", "dominant_tissue", "Most outlying tissue")
            _scatter(right, outliers, "umap", "n_outlying", "Number of outlying tissues")


def draw_slide_map(path: Path, slides: pl.DataFrame) -> None:
    panels = {
        name: title for name, title in _MAP_PANELS.items() if name in slides.columns and slides[name].count()
    }
    with effects_figure(path, slides, 9, 3.1 * len(panels), "Each point is a slide.") as drawing:
        for row, (name, title) in zip(
            drawing.subplots(len(panels), 2, squeeze=False), panels.items(), strict=True
        ):
            _scatter(row[0], slides, "pc", name, title, has_key=False)
            _scatter(row[1], slides, "umap", name, title)


def _scatter(
    axes: "Axes", points: pl.DataFrame, space: str, colour: str, title: str, *, has_key: bool = True
) -> None:
    from matplotlib.ticker import MaxNLocator

    style: dict = {"s": min(16, max(1.5, 4000 / len(points))), "linewidths": 0, "rasterized": True}
    axes.set(xlabel=f"{space.upper()} 1", ylabel=f"{space.upper()} 2", xticks=[], yticks=[], title=title)
    if points[colour].dtype.is_numeric():
        dots = axes.scatter(
            points[f"{space}_1"], points[f"{space}_2"], c=points[colour].to_numpy(), cmap=SEQUENTIAL, **style
        )
        if has_key:
            bar = axes.figure.colorbar(dots, cax=axes.inset_axes((1.04, 0.15, 0.035, 0.7)))
            bar.set_ticks(MaxNLocator(5, integer=True, min_n_ticks=1))
        return
    groups = points.with_columns(pl.col(colour).fill_null("unknown")).sort(colour).partition_by(colour)
    colours, markers = _COLOURS, "o^sDv"
    # Tiny marks of one colour look alike, so with more groups than colours each gets a number too.
    is_numbered = has_key and len(groups) > len(colours) and style["s"] < _SHAPELESS_AREA
    numbers = [f"{at + 1} " * is_numbered for at in range(len(groups))]
    for number, own in zip(numbers * is_numbered, groups, strict=False):
        places = own[f"{space}_1", f"{space}_2"].to_numpy()
        # On a member, as the middle of two clusters may be in neither.
        middle = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        plate = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0}
        axes.annotate(number.strip(), tuple(middle), (3, 3), textcoords="offset points", size=7, bbox=plate)
    # In turns, or the last group drawn would hide the others.
    for turn, (at, own) in product(range(_TURNS), enumerate(groups)):
        look: dict = {
            "color": colours[at % len(colours)],
            "marker": markers[at // len(colours) % len(markers)],
        }
        x, y = (own[f"{space}_{axis}"].to_numpy()[turn::_TURNS] for axis in (1, 2))
        axes.scatter(x, y, label=None if turn else numbers[at] + short(own[colour][0], 36), **look, **style)
    if has_key:
        scale = (20 / style["s"]) ** 0.5
        axes.legend(
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            fontsize=6,
            markerscale=scale,
            ncols=1 + len(groups) // 23,
            labelspacing=0.2,
        )
