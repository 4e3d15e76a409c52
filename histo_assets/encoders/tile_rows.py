"""The per-tile rows of a feature file."""

from pathlib import Path

import h5py
import numpy as np

from histo_assets.encoders.tile_features import read_embedding


def read_narrowest(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The features of each tile's narrowest view, and its level-0 coordinates."""
    n_features = read_embedding(path).recipe.encoder.n_features
    with h5py.File(path, locking=False) as file:
        return file["features"][:, :n_features], file["coords"][:]
