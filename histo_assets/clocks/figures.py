"""Figures of the clocks' accuracy."""

import textwrap
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import polars as pl

from histo_assets.age_kinds import years
from histo_assets.figures.effects import caveats
from histo_assets.figures.style import GREY, PALETTE, clipped, figure
from histo_assets.verdicts import MARK, holds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS_PER_FIGURE = 16

_MOST_VECTOR_POINTS = 1000
_SPREAD_YEARS = 3


def draw_accuracy(metrics: pl.DataFrame, path: BinaryIO) -> None:
    """A row for each tissue, first on top."""
    y = np.arange(len(metrics))
    with figure(path, 7.5, 1.2 + 0.17 * max(3, len(y)), caveats(metrics)) as drawing:
        axes = drawing.subplots()
        axes.hlines(y, metrics["mae_years_low"], metrics["mae_years_high"], PALETTE[0], linewidth=1.3)
        axes.plot(metrics["mae_years"], y, "o", markersize=4.5, label="Clock, with 95% interval")
        axes.plot(metrics["baseline_mae_years"], y, "x", markersize=5, label="Guessing the mean age")
        if metrics["covariate_mae_years"].count():
            axes.plot(metrics["covariate_mae_years"], y, "k+", markersize=6, label="Covariates alone")
        names = zip(metrics["tissue"], holds(metrics), strict=True)
        axes.set_yticks(y, [clipped(name) + f" {MARK}" * (not counts) for name, counts in names])
        axes.set(xlabel="Mean absolute error on held-out donors (years)", ylim=(len(y) - 0.4, -0.6))
        axes.set_xlim(0, 1.03 * axes.get_xlim()[1])
        axes.grid(axis="y", color="#e6e6e6", linewidth=0.6)
        axes.set_axisbelow(True)
        drawing.legend(loc="outside upper right", ncols=3)


def draw_predictions(points: pl.DataFrame, metrics: pl.DataFrame, path: BinaryIO) -> None:
    """A panel for each row of `metrics`. `points` are slides, or groups with a `predicted_sd_years`."""
    points = points.join(metrics, on="tissue", how="semi", maintain_order="left")
    ages, predicted = points["age"].to_numpy(), points["predicted_age"].to_numpy()
    # A few wild predictions must not squash every panel.
    low, high = max(predicted.min(), ages.min() - 20), min(predicted.max(), ages.max() + 20)
    limits = (min(low, ages.min()) - 5, max(high, ages.max()) + 5)
    is_cut = predicted.min() < limits[0] + 1 or predicted.max() > limits[1] - 1
    note = "A cross on a panel's edge is a slide beyond it." if is_cut else None
    across = 4 if len(metrics) in (4, 7, 8) or len(metrics) > 9 else min(3, len(metrics))
    down, side = -(-len(metrics) // across), 1.9 if across == 4 else 2.45
    with figure(path, 0.4 + side * across, 0.3 + (side + 0.25) * down, note) as drawing:
        for at, row in enumerate(metrics.rows(named=True)):
            axes = drawing.add_subplot(down, across, at + 1)
            of_tissue = points.filter(tissue=row["tissue"])
            axes.plot(limits, limits, color=GREY, linewidth=0.8, linestyle=":")
            if "predicted_sd_years" in of_tissue.columns:
                x, y, spread = of_tissue.select("age", "predicted_age", "predicted_sd_years").to_numpy().T
                axes.errorbar(x, y, spread, marker="o", markersize=3.5, linewidth=1)
            else:
                _slides(axes, of_tissue, limits, is_raster=len(points) > _MOST_VECTOR_POINTS)
            axes.set(xlim=limits, ylim=limits)
            axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
            name = textwrap.fill(clipped(row["tissue"], 50), int(15 * side))
            numbers = f"MAE {years(row['mae_years'])} years, r = {row['pearson_r']:z.2f}"
            name += "" if row["verdict"] == "usable" else f" ({row['verdict'].replace('_', ' ')})"
            axes.set_title(f"{name}\n{numbers}", fontsize=7.5, y=1)
            if at % across == 0:
                axes.set_ylabel("Predicted age (years)")
            if at >= len(metrics) - across:
                axes.set_xlabel("True age (years)")


def _slides(axes: Axes, slides: pl.DataFrame, limits: tuple[float, float], *, is_raster: bool) -> None:
    spread = np.random.default_rng(0).uniform(-_SPREAD_YEARS, _SPREAD_YEARS, len(slides))
    x = slides["age"].to_numpy() + spread * (slides["age_kind"] == "bracket_midpoint").to_numpy()
    y = slides["predicted_age"].to_numpy()
    inside = y.clip(limits[0] + 1, limits[1] - 1)
    size, alpha = (11, 0.7) if len(slides) < 200 else (4, 0.45)
    axes.scatter(x[y == inside], y[y == inside], size, alpha=alpha, linewidths=0, rasterized=is_raster)
    if (is_out := y != inside).any():
        axes.plot(x[is_out], inside[is_out], "x", color=PALETTE[1], markersize=3.5)
