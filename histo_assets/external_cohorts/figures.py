"""Bland-Altman and calibration plots."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_caveat, years
from histo_assets.clocks.recalibration import HAS_BOTH_AGES
from histo_assets.clocks.scoring import FAR_FROM_TRAINING
from histo_assets.external_cohorts.agreement import agreement
from histo_assets.figures.style import GREY, PALETTE, clipped, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def can_draw_agreement(scores: pl.DataFrame) -> bool:
    return agreement(scores)["slope"] is not None


def draw_agreement(scores_by_clock: Mapping[str, pl.DataFrame], path: Path) -> None:
    """A row of two plots for each clock."""
    summaries = {clock: agreement(scores) for clock, scores in scores_by_clock.items()}
    caveat = age_caveat("+".join(summary["age_kind"] for summary in summaries.values()))
    note = f"Bands are 95% confidence intervals. {caveat or ''}"
    with figure(path, 8, 0.5 + 3.1 * len(summaries), note) as drawing:
        panels = drawing.subplots(len(summaries), 2, squeeze=False)
        for (left, right), (clock, summary) in zip(panels, summaries.items(), strict=True):
            known = scores_by_clock[clock].filter(HAS_BOTH_AGES)
            age, predicted = known["age"].to_numpy(), known["predicted_age"].to_numpy()
            is_far = (known["status"] == FAR_FROM_TRAINING).to_numpy()
            _points(left, (age + predicted) / 2, predicted - age, is_far)
            _points(right, age, predicted, is_far)
            _bland_altman(left, (age + predicted) / 2, summary)
            _calibration(right, age, summary)
            name = clipped(clock, 55)
            left.set_title(f"{name}\n{len(known):,} slides, MAE {years(summary['mae_years'])} years")
        keys = {
            label: mark
            for axes in panels[:, 1]
            for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        drawing.legend(keys.values(), keys, loc="outside upper center", ncols=len(keys))


def _points(axes: Axes, x: np.ndarray, y: np.ndarray, is_far: np.ndarray) -> None:
    kinds = ((~is_far, PALETTE[0], "o", "like training"), (is_far, PALETTE[1], "x", "far from training"))
    for which, colour, marker, label in kinds:
        if which.any():
            axes.scatter(
                x[which], y[which], 12, colour, marker=marker, linewidths=0.8, alpha=0.7, label=label
            )


def _bland_altman(axes: Axes, mean: np.ndarray, summary: Mapping[str, Any]) -> None:
    for name, label in (("upper_limit", "+1.96 SD"), ("bias", "bias"), ("lower_limit", "-1.96 SD")):
        value, low, high = (summary[f"{name}_years{end}"] for end in ("", "_low", "_high"))
        axes.axhline(value, color=GREY, linewidth=1, linestyle="-" if name == "bias" else "--")
        axes.axhspan(low, high, color=GREY, alpha=0.12, linewidth=0)
        axes.text(
            1.01, value, f"{label}\n{years(value, '+')}", transform=axes.get_yaxis_transform(), va="center"
        )
    ends = np.array([mean.min(), mean.max()])
    trend = summary["bias_years"] + summary["bias_trend"] * (ends - mean.mean())
    axes.plot(ends, trend, color="black", linewidth=1)
    axes.set(xlabel="Mean of predicted and true age (years)", ylabel="Predicted minus true age (years)")


def _calibration(axes: Axes, age: np.ndarray, summary: Mapping[str, Any]) -> None:
    ends = np.array([age.min(), age.max()])
    axes.plot(ends, ends, color=GREY, linewidth=1, linestyle=":", label="perfect agreement")
    axes.plot(
        ends, summary["intercept_years"] + summary["slope"] * ends, "k", linewidth=1, label="fitted line"
    )
    title = (
        "Slope {slope:.2f} ({slope_low:.2f} to {slope_high:.2f}), r² {calibration_r2:.2f}\n"
        "Intercept {intercept_years:.1f} years ({intercept_years_low:.1f} to {intercept_years_high:.1f})"
    )
    axes.set(xlabel="True age (years)", ylabel="Predicted age (years)", title=title.format(**summary))
