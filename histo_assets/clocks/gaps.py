"""Age gaps. A positive gap is an older-looking tissue, everywhere."""

import numpy as np
import polars as pl

from histo_assets.stats.folds import splits

AGE_GAPS_SCHEMA = pl.Schema(
    {
        "slide_id": pl.String,
        "donor_id": pl.String,
        "tissue": pl.String,
        "fold": pl.Int64,
        "age": pl.Float64,
        "age_kind": pl.String,
        "predicted_age": pl.Float64,
        "gap": pl.Float64,
        "gap_adj": pl.Float64,
        "age_bio": pl.Float64,
    }
)


def gap_trend(age: np.ndarray, gap: np.ndarray) -> tuple[float, float]:
    """Intercept and slope of gap on age: regression to the mean makes the young look old."""
    spread = age - age.mean()
    slope = spread @ gap / (spread @ spread) if np.ptp(age) else 0.0
    return float(gap.mean() - slope * age.mean()), float(slope)


def age_gaps(predictions: pl.DataFrame) -> pl.DataFrame:
    """Add gaps to one tissue's out-of-fold predictions. Each fold's trend comes from the other folds."""
    age, folds = predictions["age"].to_numpy(), predictions["fold"].to_numpy()
    gap = predictions["predicted_age"].to_numpy() - age
    adjusted = np.empty_like(gap)
    for train, test in splits(folds):
        intercept, slope = gap_trend(age[train], gap[train])
        adjusted[test] = gap[test] - (intercept + slope * age[test])
    return predictions.with_columns(gap=gap, gap_adj=adjusted, age_bio=age + adjusted).select(
        *AGE_GAPS_SCHEMA
    )
