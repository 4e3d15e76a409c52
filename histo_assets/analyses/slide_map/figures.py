"""Slides or donors as points on a map."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.figures.effects import (
    effects_figure,
    short,
)
from histo_assets.figures.style import GREY, PALETTE, SEQUENTIAL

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


def draw_slide_map(path: Path, slides: pl.DataFrame) -> None:
    panels = {
        name: title for name, title in _MAP_PANELS.items() if name in slides.columns and slides[name].count()
    }
    with effects_figure(path, slides, 9, 3.1 * len(panels), "Each point is a slide.") as drawing:
        for row, (name, title) in zip(
            drawing.subplots(len(panels), 2, squeeze=False), panels.items(), strict=True
        ):
            scatter_map(row[0], slides, "pc", name, title, has_key=False)
            scatter_map(row[1], slides, "umap", name, title)


def scatter_map(
    axes: Axes, points: pl.DataFrame, space: str, colour: str, title: str, *, has_key: bool = True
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
    for number, group in zip(numbers * is_numbered, groups, strict=False):
        places = group[f"{space}_1", f"{space}_2"].to_numpy()
        # On a member, as the middle of two clusters may be in neither.
        middle = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        plate = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0}
        axes.annotate(number.strip(), tuple(middle), (3, 3), textcoords="offset points", size=7, bbox=plate)
    # In turns, or the last group drawn would hide the others.
    for turn, (at, group) in product(range(_TURNS), enumerate(groups)):
        look: dict = {
            "color": colours[at % len(colours)],
            "marker": markers[at // len(colours) % len(markers)],
        }
        x, y = (group[f"{space}_{axis}"].to_numpy()[turn::_TURNS] for axis in (1, 2))
        axes.scatter(x, y, label=None if turn else numbers[at] + short(group[colour][0], 36), **look, **style)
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
