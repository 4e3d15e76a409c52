"""Small operations on matrices, shared by the regressions."""

from collections.abc import Callable, Iterator

import numpy as np

_ROUNDING = 1e-10
_CELLS_AT_ONCE = 2**20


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


class PartialBasis:
    """Least squares on an orthonormal basis, for many variables that each have only some of its rows."""

    def __init__(self, basis: np.ndarray, is_known: np.ndarray) -> None:
        self.basis, self.mask, width = basis, is_known.astype(float), basis.shape[1]
        self._inverses: np.ndarray | None = None
        if not is_known.all():
            grams = sum(self.mask[rows].T @ products for rows, products in self._products())
            # A column that none of a variable's rows has gets a coefficient of zero.
            self._inverses = np.linalg.inv(np.reshape(grams, (-1, width, width)) + _ROUNDING * np.eye(width))

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        """`values` are zero where they are not known."""
        sums = self.basis.T @ values
        return sums if self._inverses is None else np.matvec(self._inverses, sums.T).T

    def fitted(self, coefficients: np.ndarray) -> np.ndarray:
        values = self.basis @ coefficients
        return values if self._inverses is None else values * self.mask

    def leverages(self) -> np.ndarray:
        if self._inverses is None:
            return np.square(self.basis).sum(axis=1, keepdims=True)
        flat = self._inverses.reshape(len(self._inverses), -1).T
        return np.vstack([products @ flat for _, products in self._products()]) * self.mask

    def _products(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each row's outer product with itself, for some rows at a time."""
        step = max(1, _CELLS_AT_ONCE // self.basis.shape[1] ** 2)
        for start in range(0, len(self.basis), step):
            part = self.basis[rows := slice(start, start + step)]
            yield rows, (part[:, :, None] * part[:, None]).reshape(len(part), -1)


def averager(rows: np.ndarray, donors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Takes these rows of a matrix, and gives each donor's mean."""
    order = rows[np.argsort(donors[rows], kind="stable")]
    _, starts, counts = np.unique(donors[order], return_index=True, return_counts=True)

    def average(values: np.ndarray) -> np.ndarray:
        means = values[order[starts]].astype(np.float64, copy=False)
        for at in np.flatnonzero(counts > 1):
            means[at] = values[order[starts[at] : starts[at] + counts[at]]].mean(axis=0, dtype=np.float64)
        return means

    return average
