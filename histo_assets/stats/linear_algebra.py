"""Small operations on matrices, shared by the regressions."""

from collections.abc import Callable

import numpy as np

_ROUNDING = 1e-10


def z_scores(values: np.ndarray) -> np.ndarray:
    """Of each column. Missing values stay missing, and a constant column becomes zeros."""
    present = np.isfinite(values)
    count = present.sum(axis=0)
    centred = values - np.where(present, values, 0).sum(axis=0) / np.maximum(count, 1)
    spread = np.sqrt(np.where(present, centred**2, 0).sum(axis=0) / np.maximum(count - 1, 1))
    size = np.abs(np.where(present, values, 0)).max(axis=0, initial=0)
    return centred / np.where(spread > _ROUNDING * size, spread, np.inf)


def donor_means(values: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """A row for each donor, in the donors' sorted order."""
    return averager(np.arange(len(donors)), donors)(values)


def orthonormal_basis(design: np.ndarray) -> np.ndarray:
    """Spans the design's columns, of which any may be redundant."""
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, sizes > _ROUNDING * sizes.max(initial=0)]


def residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def averager(rows: np.ndarray, donors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Takes these rows of a matrix, and gives each donor's mean."""
    _, firsts, index, counts = np.unique(
        donors[rows], return_index=True, return_inverse=True, return_counts=True
    )
    repeats = np.setdiff1d(np.arange(len(rows)), firsts)

    def average(values: np.ndarray) -> np.ndarray:
        sums = values[rows[firsts]].astype(np.float64, copy=False)
        for at in repeats:
            sums[index[at]] += values[rows[at]]
        return (sums.T / counts).T if len(repeats) else sums

    return average
