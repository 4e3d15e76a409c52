"""A clock's verdict, from its metrics alone. docs/clocks.md states these rules."""

from collections.abc import Mapping
from typing import Any

from histo_assets.verdicts import Verdict

_LEVEL = 0.05
LEAST_SHUFFLES = 20
"""With fewer, no p-value could fall under the level."""
_USABLE_R2 = 0.2
_LEAST_SHARE_WITHIN_BATCHES = 0.25


def judge(metrics: Mapping[str, Any], n_shuffles: int) -> tuple[Verdict, str]:
    """With its reason, in one sentence."""
    r2, within_r = metrics["r2"], metrics.get("within_batch_r")
    has_batches = within_r is not None
    shuffled_p = metrics["permutation_p"] if n_shuffles >= LEAST_SHUFFLES else None
    p = shuffled_p or _correlation_p(metrics["pearson_r"] if within_r is None else within_r, metrics)
    within_r2 = r2 if within_r is None else max(within_r, 0) ** 2
    errors = "{mae_years:.3g} years against {baseline_mae_years:.3g} for guessing the mean".format(**metrics)
    is_tied = has_batches and metrics["batch_p"] < _LEVEL
    if is_tied and r2 > 0 and (p >= _LEVEL or within_r2 < _LEAST_SHARE_WITHIN_BATCHES * r2):
        return "confounded", (
            f"Batches differ in age, and the clock explains {r2:.0%} of age but {within_r2:.0%} within "
            "batches, so it may be reading the batch."
        )
    if p >= _LEVEL or not r2 > 0:
        return "no_signal", f"Its error of {errors} is no better than chance."
    if min(r2, within_r2) < _USABLE_R2 or not metrics["r2_low"] > 0:
        where = " within batches" if within_r2 < r2 else ""
        doubt = "" if min(r2, within_r2) < _USABLE_R2 else ", which its few donors leave in doubt"
        return "weak", f"It beats chance, but explains only {min(r2, within_r2):.0%} of age{where}{doubt}."
    return "usable", f"Its error is {errors}{', and it holds within batches' * has_batches}."


def _correlation_p(r: float, metrics: Mapping[str, Any]) -> float:
    """One-sided, for a clock without shuffles."""
    from scipy.special import stdtr

    freedom = max(metrics["n_donors"] - 1 - (metrics.get("n_batches") or 1), 1)
    return float(stdtr(freedom, -r * (freedom / max(1 - r**2, 1e-12)) ** 0.5)) if r > 0 else 1.0
