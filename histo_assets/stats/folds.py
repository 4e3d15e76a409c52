"""Donor folds."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from histo_assets.store.digests import digest

DONOR_GROUP = "donor_group"
"""A column that is there only if some donors share a slide. It gives such donors one name."""


def donor_groups(rows: pl.DataFrame) -> pl.Series:
    """For each slide, the name of what is held out as one: its donor, or the donors that share a slide."""
    return rows.get_column(DONOR_GROUP, default=rows["donor_id"])


def group_numbers(rows: pl.DataFrame) -> np.ndarray:
    """The same groups, numbered from 0."""
    return np.unique(donor_groups(rows).to_numpy(), return_inverse=True)[1]


def slide_folds(rows: pl.DataFrame, n_folds: int, seed: int) -> np.ndarray:
    return donor_folds(donor_groups(rows), n_folds, seed)


def donor_folds(donor_ids: Iterable[str], n_folds: int, seed: int) -> np.ndarray:
    """A fold follows from the donor's id and the seed alone.

    So all tissues and encoders share the folds, and a new donor moves nobody else. The price is that
    folds are only roughly equal in size.
    """
    return np.array([int(digest([seed, donor_id]), 16) % n_folds for donor_id in donor_ids])


def splits(folds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and held-out masks for each fold that has slides."""
    for fold in np.unique(folds):
        yield folds != fold, folds == fold
