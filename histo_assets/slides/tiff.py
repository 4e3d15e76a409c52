"""Aperio SVS and other tiled TIFF files, decoded chunk by chunk with no cache or alpha in between."""

import os
from pathlib import Path

import numpy as np
import tifffile

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.base import GLASS, Box, Level, Slide

_MICRONS_PER_UNIT = {
    tifffile.RESUNIT.INCH: 25_400,
    tifffile.RESUNIT.CENTIMETER: 10_000,
    tifffile.RESUNIT.MILLIMETER: 1_000,
    tifffile.RESUNIT.MICROMETER: 1,
}


class TiffSlide(Slide):
    def __init__(self, path: Path) -> None:
        self._file = tifffile.TiffFile(path)
        self._descriptor = self._file.filehandle.fileno()
        self._pages = [level.keyframe for level in self._file.series[0].levels]
        base = self._pages[0]
        self.levels = [
            Level(page.imagewidth, page.imagelength, base.imagewidth / page.imagewidth, *page.chunks[1::-1])
            for page in self._pages
        ]
        self.mpp = self._stated_mpp()
        self.icc_profile = base.iccprofile
        end = max(max(map(sum, zip(p.dataoffsets, p.databytecounts, strict=True))) for p in self._pages)
        if end > self._file.filehandle.size:
            self.close()
            raise SlideError(SlideStatus.TRUNCATED, "the file ends before its pixels do; copy it again")

    def _stated_mpp(self) -> float | None:
        base = self._pages[0]
        if self._file.is_svs:
            return tifffile.tifffile.svs_description_metadata(base.description).get("MPP")
        microns = _MICRONS_PER_UNIT.get(base.resolutionunit)
        return microns / base.resolution[0] if microns and "XResolution" in base.tags else None

    def read(self, level: int, box: Box, wanted: np.ndarray | None = None) -> tuple[np.ndarray, list[Box]]:
        page, shape = self._pages[level], self.levels[level]
        width, height = shape.chunk_width, shape.chunk_height
        chunks_across = -(-shape.width // width)
        pixels = np.full((box.height, box.width, 3), GLASS, np.uint8)
        corrupt = []
        right, bottom = min(box.width, shape.width - box.x), min(box.height, shape.height - box.y)
        for row, top in enumerate(range(0, bottom, height)):
            for column, left in enumerate(range(0, right, width)):
                index = (box.y + top) // height * chunks_across + (box.x + left) // width
                if (wanted is not None and not wanted[row, column]) or not page.databytecounts[index]:
                    continue
                data = os.pread(self._descriptor, page.databytecounts[index], page.dataoffsets[index])
                target = pixels[top : min(top + height, bottom), left : min(left + width, right)]
                try:
                    chunk = page.decode(data, index, jpegtables=page.jpegtables)[0]
                    target[:] = chunk[0, : target.shape[0], : target.shape[1], :3]
                except (RuntimeError, ValueError):
                    corrupt.append(Box(box.x + left, box.y + top, width, height))
        return pixels, corrupt

    def close(self) -> None:
        self._file.close()
