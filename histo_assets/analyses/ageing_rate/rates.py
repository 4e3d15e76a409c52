"""How fast a tissue's mean features move with age, between one age and the next."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of, age_step
from histo_assets.stats.covariates import COVARIATES, covariate_matrix, without
from histo_assets.stats.linear_algebra import averager, orthonormal_basis, residuals, z_scores

RATES_SCHEMA = pl.Schema(
    {"tissue": pl.String}
    | dict.fromkeys(("from_age", "to_age", "rate", "rate_low", "rate_high", "per_years"), pl.Float64)
    | {"is_burst": pl.Boolean, "n_donors": pl.Int64, "age_kind": pl.String}
)

_DONORS_A_SPAN, _MOST_SPANS, _LEAST_IN_A_BRACKET = 60, 8, 10
_RESAMPLES = 200
_BURST = 1.25
"""Times the rate at the other ages.

A bracket's mean age is not quite its midpoint, which moves rates a little.
"""


def ageing_rates(
    rows: pl.DataFrame, features: np.ndarray, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """One tissue. A rate is the root mean square of the features' changes, in SDs for each `per_years`.

    Noise alone would give every span a rate, and most where donors are few. Its share is taken off.
    """
    from scipy.special import ndtri

    age, step = rows["age"].to_numpy(), age_step(rows["age"])
    if len(knots := _knots(rows, step)) < 3:
        return RATES_SCHEMA.to_frame()
    average = averager(np.arange(len(rows)), rows["donor_id"].rank("dense").to_numpy())
    # The outer spans also take the few donors beyond them.
    lows, highs = np.r_[-np.inf, knots[1:-1]], np.r_[knots[1:-1], np.inf]
    ramps = average(np.clip(age[:, None], lows, highs) / step)
    nuisance = orthonormal_basis(average(covariate_matrix(rows, without(covariates, "age"))))
    ramps, values = residuals(ramps, nuisance), residuals(average(z_scores(features.astype(float))), nuisance)
    if (basis := orthonormal_basis(ramps)).shape[1] < ramps.shape[1]:
        return RATES_SCHEMA.to_frame()
    values /= np.sqrt(values.shape[1])
    kept = np.maximum(1 - np.square(basis).sum(axis=1) - np.square(nuisance).sum(axis=1), 1e-9)
    noise, weights = residuals(values, basis) / np.sqrt(kept)[:, None], np.linalg.pinv(ramps)
    slopes, from_noise = weights @ values, np.square(weights) @ np.square(noise).sum(axis=1)
    squared = np.square(slopes).sum(axis=1) - from_noise
    errors = _resampled_errors(slopes, weights, noise) - from_noise
    low, high = squared - np.quantile(errors, [0.975, 0.025], axis=0)

    others = (1 - np.eye(len(squared))) * np.diff(knots)
    excess = np.eye(len(squared)) - _BURST**2 * others / others.sum(axis=1, keepdims=True)
    is_burst = excess @ squared > ndtri(1 - 0.025 / len(squared)) * (errors @ excess.T).std(axis=0)
    rates = dict(
        zip(("rate", "rate_low", "rate_high"), np.sqrt(np.maximum([squared, low, high], 0)), strict=True)
    )
    spans = pairwise(knots)
    n_donors = [rows.filter(pl.col("age").is_between(*span))["donor_id"].n_unique() for span in spans]
    table = pl.DataFrame(
        {"from_age": knots[:-1], "to_age": knots[1:], **rates, "is_burst": is_burst, "n_donors": n_donors}
    )
    about = {"tissue": rows["tissue"][0], "per_years": step, "age_kind": age_kind_of(rows)}
    return (
        table.with_columns(**{name: pl.lit(value) for name, value in about.items()})
        .select(*RATES_SCHEMA)
        .cast(RATES_SCHEMA)
    )


def _knots(rows: pl.DataFrame, step: float) -> np.ndarray:
    """Brackets' midpoints. Or round ages, which are no donor's own, with donors enough between them."""
    ages = rows.unique(["donor_id", "age"])["age"].to_numpy()
    distinct, counts = np.unique(ages, return_counts=True)
    if len(distinct) <= _MOST_SPANS + 1:
        return distinct[counts >= _LEAST_IN_A_BRACKET]
    shares = np.linspace(0, 1, int(np.clip(len(ages) // _DONORS_A_SPAN, 2, _MOST_SPANS)) + 1)
    return np.unique((np.round(np.quantile(ages, shares) / step * 2) * step / 2).round(2))


def _resampled_errors(slopes: np.ndarray, weights: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Resamples x spans: the rise in the squared rate when each donor's residual gets a random sign."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (_RESAMPLES, len(noise)))
    single = noise.astype(np.float32)
    shifts = ((signs * own.astype(np.float32)) @ single for own in weights)
    return np.column_stack(
        [
            2 * shift @ slope + np.square(shift).sum(axis=1)
            for shift, slope in zip(shifts, slopes, strict=True)
        ]
    )
