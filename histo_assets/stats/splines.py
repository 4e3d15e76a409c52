"""Smooth curves of age."""

import numpy as np

_MOST_TERMS = 16


def most_terms(n_donors: int) -> int:
    """A curve that is too stiff leaves a bias, which shows the more the more donors there are."""
    return int(np.clip(round(n_donors**0.4), 1, _MOST_TERMS))


def knots_for(ages: np.ndarray, n_terms: int) -> np.ndarray:
    """With few distinct ages, as of brackets, each is a knot and the curve can pass through every mean."""
    distinct = np.unique(ages[np.isfinite(ages)])
    if len(distinct) <= n_terms + 1:
        return distinct
    # Between quantiles and even steps, since the young are few and still change.
    shares = np.linspace(0, 1, n_terms + 1)
    return (np.nanquantile(ages, shares) + np.quantile(distinct, shares)) / 2


def spline_terms(ages: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A natural cubic spline's columns, without the intercept. It is straight beyond the outer knots."""
    if len(knots) < 2:
        return np.empty((len(ages), 0))
    x, at = ((values - knots[0]) / np.ptp(knots) for values in (ages[:, None], knots))
    cubes = (np.maximum(x - at[:-1], 0) ** 3 - np.maximum(x - 1, 0) ** 3) / (1 - at[:-1])
    return np.hstack([x, cubes[:, :-1] - cubes[:, -1:]])
