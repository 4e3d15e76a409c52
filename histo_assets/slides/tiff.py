"""Aperio SVS, OME-TIFF and plain TIFF files, decoded chunk by chunk with no cache in between."""

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from histo_assets.errors import SlideError, SlideStatus, is_temporary
from histo_assets.slides.base import GLASS, SYNTHETIC_HEADER, Box, Level, Slide
from histo_assets.slides.refusals import check_dimensions, not_brightfield, truncated
from histo_assets.slides.tiff_chunks import decode_chunk
from histo_assets.slides.tiff_layout import (
    check_directories,
    colour_order,
    find_pyramid,
    stated_pixel_sizes,
    stated_scanner,
)

_MAX_CHUNK_PX = 8192**2


class TiffSlide(Slide):
    def __init__(self, path: Path) -> None:
        check_directories(path)
        with ExitStack() as on_failure:
            self._file = on_failure.enter_context(tifffile.TiffFile(path))
            self._descriptor = self._file.filehandle.fileno()
            pyramid = find_pyramid(self._file)
            self._pages = [pages for _, pages in pyramid]
            self.levels = [_level(pages[0], downsample) for downsample, pages in pyramid]
            for pages, level in zip(self._pages, self.levels, strict=True):
                check_dimensions(level.width, level.height)
                _check_pixels(pages)
                for page in pages:
                    _check_chunks(page, level)
            base = self._pages[0][0]
            if sizes := stated_pixel_sizes(self._file, base):
                self.state_pixel_size(*sizes[0])
                # Readers of OME-TIFF go by its XML alone.
                self.second_mpp = None if self._file.is_ome else sizes[-1][0]
            self._colour_order = colour_order(self._file, base)
            self.icc_profile, self.scanner = base.iccprofile, stated_scanner(base)
            self.is_synthetic = base.description.startswith(SYNTHETIC_HEADER)
            on_failure.pop_all()

    def read(self, level: int, box: Box, wanted: np.ndarray | None = None) -> tuple[np.ndarray, list[Box]]:
        shape = self.levels[level]
        width, height = shape.chunk_width, shape.chunk_height
        chunks_across = -(-shape.width // width)
        pixels = np.full((box.height, box.width, 3), GLASS, np.uint8)
        corrupt = []
        right, bottom = min(box.width, shape.width - box.x), min(box.height, shape.height - box.y)
        for row, top in enumerate(range(0, bottom, height)):
            for column, left in enumerate(range(0, right, width)):
                if wanted is not None and not wanted[row, column]:
                    continue
                index = (box.y + top) // height * chunks_across + (box.x + left) // width
                target = pixels[top : min(top + height, bottom), left : min(left + width, right)]
                try:
                    if (chunk := self._chunk(level, index)) is not None:
                        target[:] = chunk[: target.shape[0], : target.shape[1]]
                except (RuntimeError, ValueError, OSError) as error:
                    if is_temporary(error):
                        raise
                    corrupt.append(Box(box.x + left, box.y + top, width, height))
        return pixels, corrupt

    def _chunk(self, level: int, first_index: int) -> np.ndarray | None:
        """RGB pixels, or None where nothing was scanned."""
        planes = []
        for page in self._pages[level]:
            for index in range(first_index, len(page.dataoffsets), self.levels[level].n_chunks):
                if not (length := page.databytecounts[index]):
                    if level and self._file.is_svs:
                        raise ValueError("Aperio scanners lose chunks of coarse levels that hold tissue")
                    return None
                data = os.pread(self._descriptor, length, page.dataoffsets[index])
                planes.append(decode_chunk(page, index, data))
        pixels = _on_glass(planes[0] if len(planes) == 1 else np.dstack(planes), page.extrasamples)
        return pixels[..., self._colour_order] if self._colour_order else pixels

    def close(self) -> None:
        self._file.close()


def _level(page: TiffPage, downsample: float) -> Level:
    chunk = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
    return Level(page.imagewidth, page.imagelength, downsample, *chunk)


def _check_pixels(pages: list[TiffPage]) -> None:
    page = pages[0]
    is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) or len(pages) == 3
    if not is_colour and page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        raise not_brightfield("it has grey channels")
    if not is_colour or page.dtype != np.uint8 or page.bitspersample != 8 or page.imagedepth != 1:
        raise SlideError(SlideStatus.UNSUPPORTED, "its pixels are not 8-bit RGB; export it as that")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise SlideError(SlideStatus.UNSUPPORTED, f"TIFF compression {page.compression} cannot be read")


def _check_chunks(page: TiffPage, level: Level) -> None:
    if level.chunk_width * level.chunk_height > _MAX_CHUNK_PX:
        size = f"{level.chunk_width:,} x {level.chunk_height:,}"
        raise SlideError(
            SlideStatus.TOO_LARGE, f"it is stored in pieces of {size} pixels; save it as a tiled TIFF"
        )
    n_planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
    offsets, lengths = np.array(page.dataoffsets, float), np.array(page.databytecounts, float)
    if not len(offsets) == len(lengths) == level.n_chunks * n_planes:
        raise SlideError(SlideStatus.CORRUPT, "its list of stored tiles does not match its dimensions")
    if (offsets + lengths)[lengths > 0].max(initial=0) > page.parent.filehandle.size:
        raise truncated()


def _on_glass(chunk: np.ndarray, extra_samples: tuple[int, ...]) -> np.ndarray:
    colour = chunk[..., :3]
    if not extra_samples or extra_samples[0] == EXTRASAMPLE.UNSPECIFIED:
        return colour
    alpha = chunk[..., 3:4].astype(np.uint16)
    premultiplied = colour if extra_samples[0] == EXTRASAMPLE.ASSOCALPHA else (colour * alpha + 127) // 255
    return np.minimum(premultiplied + (GLASS - alpha), GLASS).astype(np.uint8)
