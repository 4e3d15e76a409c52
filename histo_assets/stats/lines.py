"""Straight lines by least squares. Importing statsmodels would take longer than `histo score` does."""

import numpy as np


def line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Intercept and slope. Flat, where `x` does not vary."""
    slope = np.cov(x, y)[0, 1] / x.var(ddof=1) if np.ptp(x) else 0.0
    return float(y.mean() - slope * x.mean()), float(slope)


def line_with_margins(x: np.ndarray | None, y: np.ndarray, donors: np.ndarray) -> list[tuple[float, float]]:
    """The intercept and slope, or without `x` the mean, each with its 95% margin, clustered by donor."""
    from scipy.special import stdtrit

    design = np.ones((len(y), 1)) if x is None else np.column_stack([np.ones(len(y)), x])
    coefficients = np.array([y.mean()] if x is None else line(x, y))
    (n, k), n_donors = design.shape, donors.max() + 1
    inverse, errors = np.linalg.pinv(design.T @ design), y - design @ coefficients
    if n_donors == n:
        covariance, freedom = inverse * (errors @ errors) / (n - k), n - k
    else:
        influence = np.column_stack([np.bincount(donors, column * errors) for column in design.T]) @ inverse
        freedom = n_donors - 1
        covariance = influence.T @ influence * n_donors / freedom * (n - 1) / (n - k)
    return list(zip(coefficients, stdtrit(freedom, 0.975) * np.sqrt(np.diag(covariance)), strict=True))
