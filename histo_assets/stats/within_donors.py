"""A slope from the differences between each donor's own slides."""

import numpy as np

from histo_assets.stats.linear_algebra import orthonormal_basis, residuals


def within_slope(
    y: np.ndarray, x: np.ndarray, nuisance: np.ndarray, donors: np.ndarray
) -> tuple[float, float, float]:
    """The slope, its standard error clustered by donor, and degrees of freedom. For pairs, a paired t test.

    All are NaN if the nuisance columns explain `x`.
    """
    index = np.unique(donors, return_inverse=True)[1]
    table = np.column_stack([y, x, nuisance])
    sums = np.column_stack([np.bincount(index, column) for column in table.T])
    table -= (sums / np.bincount(index)[:, None])[index]
    basis = orthonormal_basis(table[:, 2:][:, np.abs(table[:, 2:]).max(axis=0, initial=0) > 1e-9])
    y_rest, x_rest = residuals(table[:, :2], basis).T
    if (total := x_rest @ x_rest) <= 1e-9 * (table[:, 1] @ table[:, 1]):
        return np.nan, np.nan, np.nan
    slope, shares = x_rest @ y_rest / total, np.bincount(index, x_rest**2) / total
    scores = np.bincount(index, x_rest * (y_rest - slope * x_rest))
    # Donors count for less where a few decide the slope, and each nuisance column uses one up.
    effective = 1 / (shares @ shares) - 1
    if (freedom := effective - basis.shape[1]) < 1:
        return np.nan, np.nan, np.nan
    return slope, np.sqrt((scores**2 / (1 - shares)).sum() * effective / freedom) / total, freedom
