"""Donor folds."""

from collections.abc import Iterable, Iterator

import numpy as np

from histo_assets.store.digests import digest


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
