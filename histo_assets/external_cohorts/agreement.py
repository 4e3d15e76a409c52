"""How far can a cohort's scores be trusted? Shift, Bland-Altman agreement and calibration."""

from typing import Any

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.cohort_shift import SHIFT_ADVICE, SHIFTED_COHORT
from histo_assets.clocks.recalibration import HAS_BOTH_AGES, MIN_DONORS, donor_numbers
from histo_assets.clocks.scoring import FAR_FROM_TRAINING
from histo_assets.stats.lines import line_with_margins
from histo_assets.verdicts import NOT_FINDINGS

_LIMIT_SDS = 1.96
_WITH_INTERVAL = (
    "bias_years",
    "lower_limit_years",
    "upper_limit_years",
    "bias_trend",
    "slope",
    "intercept_years",
)
AGREEMENT_SCHEMA = pl.Schema(
    dict.fromkeys(("n_slides", "n_far_from_training", "n_with_age", "n_donors"), pl.Int64)
    | dict.fromkeys(
        (
            "median_distance",
            "mae_years",
            "pearson_r",
            "r2",
            "calibration_r2",
            "interval_coverage",
            "recalibrated_mae_years",
            *(name + end for name in _WITH_INTERVAL for end in ("", "_low", "_high")),
        ),
        pl.Float64,
    )
    | {"standard_errors": pl.String, "age_kind": pl.String}
)


def agreement(scores: pl.DataFrame) -> dict[str, Any]:
    """Of one clock's scores. The figures that need ages are None below 10 donors with one."""
    known = scores.filter(HAS_BOTH_AGES)
    donors = donor_numbers(known)
    summary: dict[str, Any] = dict.fromkeys(AGREEMENT_SCHEMA) | {
        "n_slides": scores["predicted_age"].count(),
        "n_far_from_training": (scores["status"] == FAR_FROM_TRAINING).sum(),
        "median_distance": scores["distance"].median(),
        "n_with_age": len(known),
        "n_donors": len(set(donors)),
    }
    if summary["n_donors"] < MIN_DONORS:
        return summary
    age, predicted = known["age"].to_numpy(), known["predicted_age"].to_numpy()
    ((bias, margin),) = line_with_margins(None, gap := predicted - age, donors)
    estimates = {"bias_years": (bias, margin)}
    # Bland and Altman (1999): a limit's variance is that of the mean plus 1.96^2 times that of the SD.
    limit_margin = margin * np.sqrt(1 + _LIMIT_SDS**2 * len(gap) / (2 * (len(gap) - 1)))
    for name, sign in (("lower_limit_years", -1), ("upper_limit_years", 1)):
        estimates[name] = bias + sign * _LIMIT_SDS * gap.std(ddof=1), limit_margin
    if np.ptp(age) and np.ptp(predicted):
        estimates["intercept_years"], estimates["slope"] = line_with_margins(age, predicted, donors)
        _, estimates["bias_trend"] = line_with_margins(age + gap / 2, gap, donors)
        r = np.corrcoef(age, predicted)[0, 1]
        summary |= {"pearson_r": r, "calibration_r2": r**2, "r2": 1 - np.square(gap).mean() / age.var()}
    for name, (value, margin) in estimates.items():
        summary |= {name: value, f"{name}_low": value - margin, f"{name}_high": value + margin}
    if "recalibrated_age" in known.columns:
        summary["recalibrated_mae_years"] = (known["recalibrated_age"] - known["age"]).abs().mean()
    return summary | {
        "mae_years": np.abs(gap).mean(),
        "interval_coverage": known["age"].is_between(known["lower"], known["upper"]).mean(),
        "standard_errors": "ols" if summary["n_donors"] == len(known) else "donor_clustered",
        "age_kind": age_kind_of(known),
    }


def cautions(scores: pl.DataFrame) -> list[str]:
    """What must be read before one clock's scores."""
    statuses = set(scores["status"])
    lines = [
        f"This clock is {verdict}, so these are no ages. {scores.filter(status=verdict)['reason'][0]}"
        for verdict in NOT_FINDINGS
        if verdict in statuses
    ]
    return lines + [SHIFT_ADVICE] * (SHIFTED_COHORT in statuses)


def describe(summary: dict[str, Any]) -> list[str]:
    lines = []
    if summary["n_far_from_training"]:
        lines.append(
            "{n_far_from_training:,} of {n_slides:,} slide(s) are far from the clock's training slides "
            "(median distance {median_distance:.1f}, where 1 is the limit), so their intervals may not hold."
        )
    if summary["mae_years"] is not None:
        lines.append(
            "Against {n_with_age:,} known ages: MAE {mae_years:.2f} y, bias {bias_years:+.2f} y "
            "(95% CI {bias_years_low:+.2f} to {bias_years_high:+.2f}); "
            "{interval_coverage:.0%} lie within their 90% interval."
        )
    if summary["recalibrated_mae_years"] is not None:
        lines.append("Recalibrated on those ages: MAE {recalibrated_mae_years:.2f} y, cross-validated.")
    return [line.format(**summary) for line in lines]
