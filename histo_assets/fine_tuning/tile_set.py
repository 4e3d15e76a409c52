"""The HDF5 file of labelled tiles."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from histo_assets.errors import HistoError
from histo_assets.fine_tuning.selection import TRAINING, VALIDATION

TILE_PX = 224
_STAINED_ABOVE, _LEAST_STAINED_SHARE = 15, 0.03


def write_tile_set(
    path: Path, organs: list[str], stacks: Iterable[tuple[str, str, np.ndarray]]
) -> dict[str, int]:
    """Each stack is a split, an organ and some tiles. Returns the number of tiles in each split."""
    shape = (TILE_PX, TILE_PX, 3)
    labels: dict[str, list[int]] = {TRAINING: [], VALIDATION: []}
    with h5py.File(path, "w") as file:
        file.attrs["organs"] = organs
        for split in labels:
            file.create_dataset(
                f"{split}/tiles", (0, *shape), np.uint8, maxshape=(None, *shape), chunks=(1, *shape)
            )
        for split, organ, stack in stacks:
            if not len(tiles := stack[_shows_tissue(stack)]):
                continue
            labels[split] += [organs.index(organ)] * len(tiles)
            stored = file[f"{split}/tiles"]
            stored.resize(len(labels[split]), axis=0)
            stored[-len(tiles) :] = tiles
        for split, split_labels in labels.items():
            file[f"{split}/labels"] = np.array(split_labels, np.int64)
    if min(map(len, labels.values())) < 2:
        raise HistoError("The slides chosen for fine-tuning have too few tiles with stained tissue.")
    return {split: len(split_labels) for split, split_labels in labels.items()}


def _shows_tissue(tiles: np.ndarray) -> np.ndarray:
    """A tile at the mask's edge can be bare glass, which tells no organ. The bar is low, to keep fat."""
    red, green, blue = np.moveaxis(tiles[:, ::4, ::4].astype(np.int16), -1, 0)
    return (np.maximum(red, blue) - green > _STAINED_ABOVE).mean(axis=(1, 2)) >= _LEAST_STAINED_SHARE


class TileSet:
    """One split, read from disk a batch at a time."""

    def __init__(self, file: h5py.File, split: str) -> None:
        self._tiles = file[f"{split}/tiles"]
        self.labels: np.ndarray = file[f"{split}/labels"][:]

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.stack([self._tiles[row] for row in rows]), self.labels[rows]
