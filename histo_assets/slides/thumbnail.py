"""A whole slide at a fixed physical resolution, so that masks depend on neither pyramid nor machine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from histo_assets.environment import usable_cores
from histo_assets.slides.base import Slide
from histo_assets.slides.glass import is_dark_field
from histo_assets.slides.plane import Plane
from histo_assets.slides.refusals import check_corruption, not_brightfield

THUMBNAIL_MPP = 16.0

_TILE_AREA_PX = (112 / THUMBNAIL_MPP) ** 2
_MAX_THREADS = 8
"""Each holds a block of up to 50 MB."""


@dataclass(frozen=True)
class Thumbnail:
    pixels: np.ndarray
    scale: np.ndarray
    """Level-0 pixels per thumbnail pixel, in x and y."""


def read_thumbnail(slide: Slide) -> Thumbnail:
    plane = Plane(slide, THUMBNAIL_MPP, multiple=1)
    pixels = _read_mended(plane)
    # The last row and column are partly beyond the edge, and so lighter than the scan.
    if min(pixels.shape[:2]) > 1 and is_dark_field(pixels[:-1, :-1]):
        raise not_brightfield("its background is dark")
    return Thumbnail(pixels, plane.scale)


def _read_mended(plane: Plane, needed: np.ndarray | None = None) -> np.ndarray:
    """A corrupt chunk must not pass for glass, or its tissue would vanish uncounted."""
    pixels, corrupt = _read(plane, needed)
    if not len(corrupt):
        return pixels
    lost = np.zeros(pixels.shape[:2], np.uint8)
    for left, top, right, bottom in np.hstack([np.floor(corrupt[:, :2]), np.ceil(corrupt[:, 2:])]).astype(
        int
    ):
        lost[top:bottom, left:right] = 1
    if plane.level == 0:
        # It takes after its surroundings. Tiles placed on it are then dropped and counted.
        return cv2.inpaint(pixels, lost, 2, cv2.INPAINT_NS)
    finer = Plane(plane.slide, THUMBNAIL_MPP, multiple=1, coarsest_level=plane.level - 1)
    ratio = plane.scale / finer.scale
    spare = _read_mended(finer, corrupt * np.tile(ratio, 2) + (-2, -2, 2, 2))
    rows, columns = np.nonzero(lost)
    x, y = np.minimum((np.column_stack([columns, rows]) + 0.5) * ratio, finer.size - 1).astype(int).T
    pixels[rows, columns] = spare[y, x]
    return pixels


def _read(plane: Plane, needed: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    (columns, rows), (width, height) = plane.n_blocks.tolist(), plane.block.tolist()
    pixels = np.empty((*plane.size[::-1], 3), np.uint8)

    def paste(place: tuple[int, ...]) -> np.ndarray:
        row, column = place
        block, corrupt = plane.read_block(column, row, needed)
        target = pixels[row * height : (row + 1) * height, column * width : (column + 1) * width]
        target[:] = block[: target.shape[0], : target.shape[1]]
        return np.minimum(corrupt, np.tile(plane.size, 2))

    areas, lost_px = [], 0
    pool = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS))
    try:
        for corrupt in pool.map(paste, np.ndindex(rows, columns)):
            areas.append(corrupt)
            lost_px += (corrupt[:, 2:] - corrupt[:, :2]).prod(axis=1).sum()
            if plane.level == 0:
                check_corruption(lost_px / _TILE_AREA_PX, plane.size.prod() / _TILE_AREA_PX)
    finally:
        pool.shutdown(cancel_futures=True)
    return pixels, np.concatenate(areas)
