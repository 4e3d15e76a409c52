"""Readers whose library returns any rectangle, or fails on the whole of it."""

from abc import abstractmethod

import numpy as np

from histo_assets.slides.base import GLASS, Box, Slide

CHUNK_PX = 256


class RegionSlide(Slide):
    @abstractmethod
    def _region(self, level: int, box: Box) -> np.ndarray | None:
        """RGB pixels of a box within the level, or None if any part of it is corrupt."""

    def read(self, level: int, box: Box, wanted: np.ndarray | None = None) -> tuple[np.ndarray, list[Box]]:
        """Halve the box until each part is wanted throughout and decodes, or is one corrupt chunk."""
        shape = self.levels[level]
        chunk = np.array([shape.chunk_height, shape.chunk_width])
        inside = np.array([min(box.height, shape.height - box.y), min(box.width, shape.width - box.x)])
        rows, columns = -(-inside // chunk)
        pixels = np.full((box.height, box.width, 3), GLASS, np.uint8)
        corrupt = []
        parts = [np.argwhere(np.ones((rows, columns)) if wanted is None else wanted[:rows, :columns])]
        while parts:
            if not len(cells := parts.pop()):
                continue
            start, stop = cells.min(axis=0), cells.max(axis=0) + 1
            (top, left), (bottom, right) = (start * chunk).tolist(), np.minimum(stop * chunk, inside).tolist()
            part = Box(box.x + left, box.y + top, right - left, bottom - top)
            if len(cells) == (stop - start).prod() and (region := self._region(level, part)) is not None:
                pixels[top:bottom, left:right] = region
            elif len(cells) == 1:
                corrupt.append(part)
            else:
                axis = (stop - start).argmax()
                first_half = cells[:, axis] < (start + stop)[axis] // 2
                parts += [cells[~first_half], cells[first_half]]
        return pixels, corrupt
