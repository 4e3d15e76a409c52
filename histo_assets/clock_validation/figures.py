"""Figures of transfer between tissues, of the regressors, and of reproducibility under tile sampling."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_caveat, age_kind_of
from histo_assets.figures.style import DIVERGING, GREY, SEQUENTIAL, clipped, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SIDE_BY_SIDE = 12


def draw_transfer(table: pl.DataFrame, path: Path) -> None:
    """Tissues with a like profile of r, as source and as target, are side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    table = table.sort("source", "target")
    tissues = table["source"].unique(maintain_order=True).to_list()
    r, mae, bias = (
        table[name].to_numpy().reshape(len(tissues), -1) for name in ("pearson_r", "mae_years", "bias_years")
    )
    profiles = np.nan_to_num(np.hstack([r, r.T]))
    order = leaves_list(linkage(profiles, "average")) if len(tissues) > 1 else np.zeros(1, int)
    names, widest = [clipped(tissues[at]) for at in order], np.abs(bias).max()
    side, margin = max(1.6, 0.13 * len(names)), 0.06 * max(map(len, names))
    panels = (
        (r, "Pearson r", DIVERGING, (-1, 1)),
        (mae, "MAE (years)", SEQUENTIAL, (0, mae.max())),
        (bias, "Bias (years)", DIVERGING, (-widest, widest)),
    )
    # Side by side, many tissues' names would shrink past reading on a page.
    down, across = (1, 3) if len(names) <= _MOST_SIDE_BY_SIDE else (3, 1)
    size = (across * (side + 0.7) + margin + 0.4, down * (side + 0.3) + margin + 0.5)
    with figure(path, *size, _note(table)) as drawing:
        grid = drawing.subplots(down, across, sharex=True, sharey=True)
        for axes, (values, title, colours, limits) in zip(grid, panels, strict=True):
            _heatmap(axes, values[np.ix_(order, order)], names, colours, limits)
            axes.set(title=title, xlabel="Slides of", ylabel="Clock of")
            axes.label_outer()


def draw_regressors(table: pl.DataFrame, predictions: pl.DataFrame, path: Path) -> None:
    table = table.sort("mae_years", "regressor")
    names, places = table["regressor"].to_list(), np.arange(len(table))
    with figure(path, 8, 2.2 + 0.16 * len(names), _note(table)) as drawing:
        left, right = drawing.subplots(1, 2)
        left.hlines(places, table["mae_years_low"], table["mae_years_high"])
        left.plot(table["mae_years"], places, "o", markersize=4)
        left.axvline(table["baseline_mae_years"][0], color=GREY, linestyle=":", label="guessing the mean")
        left.set_yticks(places, names)
        left.set(xlabel="MAE (years), with 95% interval", ylim=(len(names) - 0.5, -1.5))
        left.set_title(clipped(table["tissue"][0], 55))
        left.legend(loc="upper left")
        r = np.atleast_2d(np.corrcoef(predictions.select(names).to_numpy().T))
        _heatmap(right, r, names, SEQUENTIAL, (min(np.nanmin(r), 0.9), 1))
        right.set_title("Pearson r between predictions")


def draw_reliability(table: pl.DataFrame, precision_years: float, path: Path) -> None:
    counts = table["n_tiles"].to_list()
    with figure(path, 7, 3, _note(table)) as drawing:
        left, right = drawing.subplots(1, 2)
        for name, style, label in (("icc_age", "o-", "predicted age"), ("icc_gap", "^-", "gap")):
            left.plot(counts, table[name], style, label=label)
            left.fill_between(counts, table[f"{name}_low"], table[f"{name}_high"], alpha=0.15)
        left.set_ylabel("ICC(3,1), with 95% interval")
        right.plot(counts, table["within_slide_sd_years"], "o-")
        right.axhline(precision_years, color=GREY, linestyle=":", label="precision wanted")
        right.set(ylabel="SD within a slide (years)", ylim=(0, None))
        for axes in (left, right):
            axes.set(xscale="log", xlabel="Tiles sampled")
            axes.set_xticks(counts, map(str, counts))
            axes.minorticks_off()
            axes.legend()
        drawing.suptitle(f"{clipped(table['tissue'][0], 70)}, {table['n_slides'][0]:,} slides")


def _heatmap(
    axes: Axes, values: np.ndarray, names: Sequence[str], colours: str, limits: tuple[float, float]
) -> None:
    image = axes.imshow(values, cmap=colours, vmin=limits[0], vmax=limits[1], aspect="auto")
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    axes.figure.colorbar(image, ax=axes, shrink=0.7)


def _note(table: pl.DataFrame) -> str:
    return f"On held-out donors. {age_caveat(age_kind_of(table)) or ''}"
