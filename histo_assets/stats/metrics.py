"""Accuracy, from out-of-fold predictions alone."""

import numpy as np

from histo_assets.stats.folds import splits
from histo_assets.stats.ridge import GAIN_ERROR

_RESAMPLES = 1000


def accuracy(age: np.ndarray, predicted: np.ndarray, donors: np.ndarray, seed: int) -> dict[str, float]:
    """MAE, R2 and r with 95% intervals from resampling donors, and the line of prediction on age."""
    x, y, error = age - age.mean(), predicted - predicted.mean(), predicted - age
    terms = (np.ones_like(x), np.abs(error), error**2, x, y, x * x, y * y, x * y)
    per_donor = np.column_stack([np.bincount(donors, term) for term in terms])
    n_donors = len(per_donor)
    draws = np.random.default_rng(seed).multinomial(n_donors, np.full(n_donors, 1 / n_donors), _RESAMPLES)
    totals = np.vstack([per_donor.sum(axis=0), draws @ per_donor])
    mae, mse, mean_x, mean_y, xx, yy, xy = (totals[:, 1:] / totals[:, :1]).T
    var_x, var_y, covariance = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    with np.errstate(divide="ignore", invalid="ignore"):
        r2, r = 1 - mse / var_x, covariance / np.sqrt(var_x * var_y)
    metrics: dict[str, float] = {}
    for name, values in (("mae_years", mae), ("r2", r2), ("pearson_r", r)):
        defined = values[1:][np.isfinite(values[1:])]
        low, high = np.quantile(defined, (0.025, 0.975)) if len(defined) else (np.nan, np.nan)
        metrics |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    slope = covariance[0] / var_x[0]
    metrics |= {"slope": slope, "intercept_years": predicted.mean() - slope * age.mean()}
    return {name: float(value) for name, value in metrics.items()}


def baseline_mae(age: np.ndarray, folds: np.ndarray) -> float:
    """Of guessing the training folds' mean age."""
    return float(sum(np.abs(age[test] - age[train].mean()).sum() for train, test in splits(folds)) / len(age))


def permutation_p(observed_error: float, null_errors: np.ndarray) -> float:
    return float((1 + (null_errors <= observed_error).sum()) / (1 + len(null_errors)))


def drift(mean_squares: np.ndarray, years_per_unit: np.ndarray) -> float:
    """SD of the shift in predicted age when each feature's gain is off by an independent 1.1%."""
    return float(GAIN_ERROR * np.sqrt(mean_squares @ np.square(years_per_unit)))
