"""The matrix that a model learns from, read in blocks so that it is never copied whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from histo_assets.store.features import SlideFeatures

BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Design:
    """Some rows of the stored features, with covariates to their right."""

    stored: np.ndarray
    rows: np.ndarray
    covariates: np.ndarray
    """A row for each of `rows`."""

    @classmethod
    def of(cls, matrix: Design | np.ndarray) -> Design:
        if isinstance(matrix, Design):
            return matrix
        return cls(matrix, np.arange(len(matrix)), np.empty((len(matrix), 0)))

    @classmethod
    def of_slides(cls, features: SlideFeatures, rows: pl.DataFrame) -> Design:
        return cls(features.values, features.rows_of(rows["slide_id"]), np.empty((len(rows), 0)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.stored.shape[1] + self.covariates.shape[1]

    @property
    def block_rows(self) -> int:
        return max(1, BLOCK_CELLS // max(1, self.width))

    def subset(self, chosen: np.ndarray | slice) -> Design:
        return Design(self.stored, self.rows[chosen], self.covariates[chosen])

    def dense(self) -> np.ndarray:
        """A new array, in double precision."""
        matrix = np.empty((len(self), self.width))
        for span in self.spans():
            matrix[span, : self.stored.shape[1]] = self.stored[self.rows[span]]
        matrix[:, self.stored.shape[1] :] = self.covariates
        return matrix

    def spans(self) -> list[slice]:
        return [slice(start, start + self.block_rows) for start in range(0, len(self), self.block_rows)]

    def blocks(self) -> Iterator[np.ndarray]:
        return (self.subset(span).dense() for span in self.spans())

    def mean_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        mean = np.sum([block.sum(axis=0) for block in self.blocks()], axis=0) / len(self)
        squares = np.sum([np.square(block - mean).sum(axis=0) for block in self.blocks()], axis=0)
        return mean, np.sqrt(squares / len(self))
