"""Zeiss CZI. All scenes lie on one canvas, whose top-left corner is pixel (0, 0)."""

import struct
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from defusedxml import ElementTree

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.base import GLASS, Box, Level
from histo_assets.slides.czi_pixels import Area, IsolatedReader, open_reader, read_bgr
from histo_assets.slides.refusals import check_dimensions, not_brightfield, truncated
from histo_assets.slides.regions import CHUNK_PX, RegionSlide

_JPEG_XR = 4
_MAX_DIMENSIONS = 40
_MIN_DOWNSAMPLE = 8
"""libCZI places pyramid pixels by nearest neighbour: good enough for a thumbnail, but not for tiles."""


class CziSlide(RegionSlide):
    def __init__(self, path: Path) -> None:
        compressions = _check_complete(path)
        with ExitStack() as on_failure:
            self._reader = on_failure.enter_context(open_reader(path))
            self._read_bgr: Callable[[Area, int], np.ndarray | None] = partial(read_bgr, self._reader)
            if _JPEG_XR in compressions:
                self._read_bgr = on_failure.enter_context(closing(IsolatedReader(path))).read_bgr
            self._x, self._y, width, height = self._reader.total_bounding_rectangle_no_pyramid
            check_dimensions(width, height)
            self._check_pixels()
            self._fields, downsamples = self._survey()
            self.levels = [Level(-(-width // k), -(-height // k), k, CHUNK_PX, CHUNK_PX) for k in downsamples]
            metadata = ElementTree.fromstring(self._reader.raw_metadata or "<None/>")
            x, y = (
                float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
                for axis in "XY"
            )
            self.state_pixel_size(x, y)
            microscope = metadata.find("Metadata/Information/Instrument/Microscopes/Microscope")
            self.scanner = f"Zeiss {'' if microscope is None else microscope.get('Name', '')}".strip()
            self._closing = on_failure.pop_all()

    def _check_pixels(self) -> None:
        pixel_type = self._reader.get_channel_pixel_type(0)
        if pixel_type.startswith("Gray"):
            raise not_brightfield("it has grey channels")
        if pixel_type != "Bgr24":
            raise SlideError(
                SlideStatus.UNSUPPORTED, f"its pixels are {pixel_type}; export it as 8-bit colour"
            )

    def _survey(self) -> tuple[np.ndarray, list[int]]:
        """The scanned fields as (left, top, right, bottom), and the downsamples worth reading."""
        fields, downsamples = [], {1}

        def note(_: int, block: Any) -> bool:
            area, stored = block.logicalRect, block.physicalSize
            if (area.w, area.h) == (stored.w, stored.h):
                left, top = area.x - self._x, area.y - self._y
                fields.append((left, top, left + area.w, top + area.h))
            elif (downsample := round(max(area.w, area.h) / max(stored.w, stored.h))) >= _MIN_DOWNSAMPLE:
                downsamples.add(downsample)
            return True

        self._reader.enumerate_subblocks(note)
        return np.array(fields), sorted(downsamples)

    def _region(self, level: int, box: Box) -> np.ndarray | None:
        k = int(self.levels[level].downsample)
        area = (self._x + box.x * k, self._y + box.y * k, box.width * k, box.height * k)
        if (bgr := self._read_bgr(area, k)) is None:
            return None
        pixels = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        if level:
            # libCZI may round the size down, and pyramids store gaps between fields as black.
            pixels = cv2.resize(pixels, (box.width, box.height), interpolation=cv2.INTER_NEAREST)
            pixels[~self._scanned(box, k)] = GLASS
        return pixels

    def _scanned(self, box: Box, downsample: int) -> np.ndarray:
        scanned = np.zeros((box.height, box.width), bool)
        fields = np.rint(self._fields / downsample).astype(int) - (box.x, box.y, box.x, box.y)
        for left, top, right, bottom in fields.clip(0).tolist():
            scanned[top:bottom, left:right] = True
        return scanned

    def close(self) -> None:
        self._closing.close()


def _check_complete(path: Path) -> set[int]:
    """libCZI finds a missing end only on reading it, and then does not tell it from other damage.

    Returns the codes of the compressions in use.
    """
    size, compressions = path.stat().st_size, set()
    with path.open("rb") as file:

        def read(position: int, length: int) -> bytes:
            if position + length > size:
                raise truncated()
            file.seek(position)
            return file.read(length)

        def segment(position: int) -> bytes:
            (used,) = struct.unpack("<24xQ", read(position, 32))
            return read(position + 32, used)

        directory_at, metadata_at = struct.unpack("<84xQQ", read(0, 100))
        segment(metadata_at)
        directory, entry_at = segment(directory_at), 128
        for _ in range(struct.unpack_from("<I", directory)[0]):
            block_at, compression, n_dimensions = struct.unpack_from("<6xQ4xI6xI", directory, entry_at)
            compressions.add(compression)
            entry_at += 32 + 20 * n_dimensions
            name, room, *lengths, n_dimensions = struct.unpack("<14s2xQ8xIIQ28xI", read(block_at, 80))
            if name != b"ZISRAWSUBBLOCK":
                continue  # libCZI notices this, and only that field is lost.
            # libCZI trusts these numbers, and crashes the process on an impossible one.
            if sum(lengths) > room or n_dimensions > _MAX_DIMENSIONS:
                raise SlideError(SlideStatus.CORRUPT, "the header of one of its fields is impossible")
            if block_at + sum(lengths) > size:
                raise truncated()
    return compressions
