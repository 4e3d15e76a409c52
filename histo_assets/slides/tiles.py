"""Tile positions on one grid for the whole slide, so that neighbours and wider views share pixels."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import shapely

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.recipe import Tiling
from histo_assets.slides.base import Pyramid
from histo_assets.slides.mask import Mask
from histo_assets.slides.plane import BlockGrid
from histo_assets.store.formats import check_version, format_stamp

_QUARTER_POINTS = np.array([(0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75)])


@dataclass(frozen=True)
class Tiles:
    cells: np.ndarray
    """Column and row of each tile on the grid."""
    pitch: np.ndarray
    """Level-0 pixels per grid step, in x and y."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def coords(self) -> np.ndarray:
        """Top-left x and y in level-0 pixels."""
        return np.rint(self.cells * self.pitch).astype(np.int64)

    @property
    def width(self) -> int:
        return round(float(self.pitch[0]))


def place_tiles(slide: Pyramid, mask: Mask, tiling: Tiling) -> Tiles:
    """Keep a tile if one of its four quarter points is within an outline and its centre is in no hole."""
    plane = BlockGrid(slide, tiling.mpp)
    pitch = plane.scale * tiling.stride
    grid = np.zeros((plane.size // tiling.stride)[::-1], bool)
    for piece in mask.pieces:
        start = np.floor(piece.bounds[:2] / pitch).astype(int).clip(0)
        stop = np.minimum(np.ceil(piece.bounds[2:] / pitch).astype(int), grid.shape[::-1])
        cells = np.stack(np.meshgrid(*map(np.arange, start, stop, strict=True)), axis=-1).reshape(-1, 2)
        outline = shapely.Polygon(piece.exterior)
        shapely.prepare([outline, piece])
        centres = (cells + 0.5) * pitch
        in_hole = shapely.contains_xy(outline, centres) & ~shapely.contains_xy(piece, centres)
        x, y = ((cells[:, None] + _QUARTER_POINTS) * pitch).T
        touches = shapely.contains_xy(outline, x, y).any(axis=0)
        columns, rows = cells[touches & ~in_hole].T
        grid[rows, columns] = True
    if not grid.any():
        raise SlideError(SlideStatus.BLANK, "the tissue is too small to hold one tile")
    return Tiles(np.argwhere(grid)[:, ::-1], pitch)


def write_tiles(tiles: Tiles, path: Path) -> None:
    """HDF5 with `coords` and its attributes laid out as CLAM-style readers expect."""
    with h5py.File(path, "w") as file:
        file.attrs.update(format_stamp("tiles") | {"pitch": tiles.pitch})
        file.create_dataset("coords", data=tiles.coords).attrs.update(patch_size=tiles.width, patch_level=0)


def read_tiles(path: Path) -> Tiles:
    with h5py.File(path, locking=False) as file:
        check_version("tiles", file.attrs["format_version"], path)
        pitch = file.attrs["pitch"]
        return Tiles(np.rint(file["coords"][:] / pitch).astype(np.int64), pitch)
