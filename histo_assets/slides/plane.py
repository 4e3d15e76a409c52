"""A slide at a chosen resolution, read in blocks that share no stored pixel."""

from math import ceil

import cv2
import numpy as np

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.base import Box, Pyramid, Slide

TOLERANCE = 0.02
"""Within this share of the asked resolution, stored pixels are used as they are."""

_BLOCK_PX = 1024
_MIN_SOURCE_BLOCK_PX, _MAX_SOURCE_BLOCK_PX = 128, 4096
_MAX_BLOCK_AREA_PX = 2**28

# Blocks are the unit of parallel work, so OpenCV's own threads would only compete with ours.
cv2.setNumThreads(0)


class BlockGrid:
    """Each block is a whole number of stored chunks and of plane pixels, so it resamples alone, seamlessly.

    The price is a resolution up to half a percent off the one asked for; `scale` is the true one.
    """

    def __init__(
        self, slide: Pyramid, mpp: float, *, multiple: int = 8, coarsest_level: int | None = None
    ) -> None:
        """Block sides are a multiple of `multiple`, so that blocks shrink by that much without remainder."""
        assert slide.mpp is not None
        asked = mpp / slide.mpp, mpp / slide.mpp / slide.pixel_aspect
        usable = slide.levels if coarsest_level is None else slide.levels[: coarsest_level + 1]
        limit = min(asked) * (1 + TOLERANCE)
        self.level = max((i for i, level in enumerate(usable) if level.downsample <= limit), default=0)
        level = slide.levels[self.level]
        self._chunk = np.array([level.chunk_width, level.chunk_height])
        across = _block_sides(level.width, level.chunk_width, asked[0] / level.downsample, multiple)
        down = _block_sides(level.height, level.chunk_height, asked[1] / level.downsample, multiple)
        self._source_block, self.block = np.array([across, down]).T
        if self.block.prod() > _MAX_BLOCK_AREA_PX:
            reason = f"at {slide.mpp:.4g} um/px it is too coarse to enlarge to {mpp:g} um/px"
            raise SlideError(SlideStatus.BAD_PIXEL_SIZE, reason)
        self._shrink = self._source_block / self.block
        self.scale = self._shrink * level.downsample
        """Level-0 pixels per plane pixel, in x and y."""
        self.size = np.ceil(np.array([level.width, level.height]) / self._shrink).astype(int)
        self.n_blocks = -(-self.size // self.block)


class Plane(BlockGrid):
    def __init__(
        self, slide: Slide, mpp: float, *, multiple: int = 8, coarsest_level: int | None = None
    ) -> None:
        super().__init__(slide, mpp, multiple=multiple, coarsest_level=coarsest_level)
        self.slide = slide

    def read_block(
        self, column: int, row: int, needed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's pixels and its corrupt areas.

        Areas are rows of (left, top, right, bottom) in plane pixels. Only the `needed` ones are decoded.
        """
        origin = self._source_block * (column, row)
        wanted = None if needed is None else self._chunks_under(needed, origin)
        box = Box(*origin.tolist(), *self._source_block.tolist())
        pixels, corrupt = self.slide.read(self.level, box, wanted)
        areas = np.array([(b.x, b.y, b.x + b.width, b.y + b.height) for b in corrupt]).reshape(-1, 4)
        return resize(pixels, *self.block.tolist()), areas / np.tile(self._shrink, 2)

    def _chunks_under(self, areas: np.ndarray, origin: np.ndarray) -> np.ndarray:
        # Enlarging interpolates, which looks a few stored pixels past the area.
        margin = 4 if self._shrink.min() < 1 else 0
        starts = np.floor((areas[:, :2] * self._shrink - origin - margin) / self._chunk).clip(0)
        stops = np.ceil((areas[:, 2:] * self._shrink - origin + margin) / self._chunk).clip(0)
        wanted = np.zeros(-(-self._source_block // self._chunk)[::-1], bool)
        for left, top, right, bottom in np.hstack([starts, stops]).astype(int).tolist():
            wanted[top:bottom, left:right] = True
        return wanted


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Shrink by area averaging; enlarge by cubic interpolation."""
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width * height <= pixels.shape[0] * pixels.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def _block_sides(extent: int, chunk: int, shrink: float, multiple: int) -> tuple[int, int]:
    """A block's side in stored pixels and in plane pixels, with a ratio close to `shrink`."""
    if round(shrink) and abs(shrink / round(shrink) - 1) <= TOLERANCE:
        shrink = round(shrink)
    usual = max(1, round(min(_BLOCK_PX * shrink, _MAX_SOURCE_BLOCK_PX) / chunk))
    if extent <= usual * chunk:
        # A block with no neighbour need not end where a chunk does.
        side = ceil(max(extent, _MIN_SOURCE_BLOCK_PX) / shrink / multiple) * multiple
        return round(side * shrink), side
    options = [
        (n * chunk, max(1, round(n * chunk / shrink / multiple)) * multiple)
        for n in range(usual, usual + multiple)
    ]
    errors = [abs(source / side / shrink - 1) for source, side in options]
    good_enough = max(min(errors), 0 if float(shrink).is_integer() else 0.005)
    return next(option for option, error in zip(options, errors, strict=True) if error <= good_enough)
