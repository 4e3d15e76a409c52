"""Recalibrate a clock on a cohort's known ages. No slide's result rests on its own donor's age."""

import numpy as np
import polars as pl

from histo_assets.errors import HistoError
from histo_assets.stats.intervals import conformal_half_width
from histo_assets.stats.lines import line

MIN_DONORS = 10
RECALIBRATION_SCHEMA = pl.Schema(
    dict.fromkeys(("recalibrated_age", "recalibrated_lower", "recalibrated_upper"), pl.Float64)
    | {"recalibration": pl.String}
)

_MAX_FOLDS = 100

HAS_BOTH_AGES = pl.col("age").is_not_null() & pl.col("predicted_age").is_not_null()


def donor_numbers(scores: pl.DataFrame) -> np.ndarray:
    """From 0. A slide without a donor counts as a donor of its own."""
    donor = pl.coalesce("donor " + pl.col("donor_id"), "slide " + pl.col("slide_id"))
    return scores.select(donor.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def recalibrated(scores: pl.DataFrame) -> pl.DataFrame:
    """Add a line of age on prediction to one clock's scores. `predicted_age` stays as it is."""
    is_known = scores.select(HAS_BOTH_AGES).to_series().to_numpy()
    donors, predicted = donor_numbers(scores), scores["predicted_age"].to_numpy()
    known_donors, known_numbers = np.unique(donors[is_known], return_inverse=True)
    if len(known_donors) < MIN_DONORS:
        raise HistoError(
            f"Recalibration needs {MIN_DONORS} scored donors with an age, and there are {len(known_donors)}."
        )
    fold_of_donor = np.full(donors.max() + 1, -1)
    fold_of_donor[known_donors] = np.arange(len(known_donors)) % _MAX_FOLDS
    folds, age, result = fold_of_donor[donors], scores["age"].to_numpy(), np.empty_like(predicted)
    for fold in np.unique(folds):
        train = is_known & (folds != fold)
        intercept, slope = line(predicted[train], age[train])
        result[folds == fold] = intercept + slope * predicted[folds == fold]
    half_width = conformal_half_width(np.abs(result - age)[is_known], known_numbers)
    value = pl.lit(pl.Series(result, nan_to_null=True))
    label = pl.Series(np.where(folds < 0, "fitted_on_known_ages", "cross_validated"))
    return scores.with_columns(
        recalibrated_age=value,
        recalibrated_lower=value - half_width,
        recalibrated_upper=value + half_width,
        recalibration=pl.when(value.is_not_null()).then(label),
    )
