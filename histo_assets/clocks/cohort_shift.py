"""A cohort as a whole against a clock's training slides. A shift too small to see in one slide moves all."""

import numpy as np
import polars as pl

from histo_assets.clocks.clock import Clock
from histo_assets.clocks.recalibration import MIN_DONORS, donor_numbers
from histo_assets.clocks.scoring import clock_columns, flagged
from histo_assets.stats.linear_algebra import donor_means
from histo_assets.store.features import SlideFeatures

SHIFTED_COHORT = "shifted_cohort"
SHIFT_ADVICE = (
    "As a group, these slides differ from the clock's training slides, as with another scanner or stain. "
    "That can move all their ages by more than the clock's own error. Compare gaps only within "
    "this cohort, recalibrate "
    "on its known ages, or fit a clock on slides of its kind."
)

_LARGEST_SHIFT = 0.5
_TIMES_CHANCE = 4


def cohort_shift(clock: Clock, features: SlideFeatures, donors: np.ndarray) -> float | None:
    """As a share of the limit: above 1, the cohort is shifted. None with too few donors to tell.

    It is the distance between the two means, where slides vary least and not along the clock itself, in
    units of how far this cohort's own donors lie from their mean. Age and disease move a cohort little there.
    """
    if (n := len(np.unique(donors))) < MIN_DONORS:
        return None
    known, values = clock.training_range, features.values.take(clock_columns(clock, features), axis=1)
    scaled = (donor_means(values, donors) - known.center) / known.scale
    off = scaled - (scaled @ known.axes) @ known.axes.T
    chance = 1 / n + 1 / int(clock.card.metrics["n_donors"] or 1)
    squared = np.square(off.mean(axis=0)).sum() / max(off.var(axis=0, ddof=1).sum(), 1e-12)
    return float(np.sqrt(squared / (_LARGEST_SHIFT**2 + _TIMES_CHANCE * chance)))


def with_cohort_shift(scores: pl.DataFrame, clock: Clock, features: SlideFeatures) -> pl.DataFrame:
    """`features` are those of the slides that have a score. Only statuses change."""
    scored = features.obs.select("slide_id").join(
        scores.select("slide_id", "donor_id").unique("slide_id"),
        on="slide_id",
        how="left",
        maintain_order="left",
    )
    is_shifted = (cohort_shift(clock, features, donor_numbers(scored)) or 0) > 1
    return flagged(scores, pl.lit(is_shifted), SHIFTED_COHORT, "its cohort is unlike the training slides")
