"""Decode one stored TIFF tile or strip, and notice the damage that decoders pass over."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

_JPEG_2000 = {33003, 33004, 33005, 34712}
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_STRAY_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
_THREE_COMPONENTS, _LONGEST_HEADER = (
    re.compile(rb"\xff[\xc0-\xc2]\x00\x11\x08.{4}\x03(.{9})", re.DOTALL),
    1024,
)
_SUSPECT_JPEG_ZEROS, _IMPOSSIBLE_JPEG_2000_ZEROS = bytes(32), bytes(1024)
_CHROMA_STEP_AT = 46
"""In a JPEG 2000 codestream, the byte with the second component's horizontal subsampling."""


def decode_chunk(page: TiffPage, index: int, data: bytes) -> np.ndarray:
    """Height x width x samples. Raises ValueError or RuntimeError on damage."""
    if _is_damaged(page, data):
        raise ValueError("damaged chunk")
    if _is_mistagged(page, data):
        return imagecodecs.jpeg8_decode(data, tables=page.jpegtables, colorspace="YCbCr", outcolorspace="RGB")
    chunk = page.decode(data, index, jpegtables=page.jpegtables)[0]
    assert chunk is not None
    if _decodes_to_ycbcr(page, data):
        return cv2.cvtColor(chunk[0].take((0, 2, 1), axis=2), cv2.COLOR_YCrCb2RGB)
    return chunk[0]


def _is_mistagged(page: TiffPage, data: bytes) -> bool:
    """YCbCr under the tag for RGB.

    Only brightness is ever stored more finely than the other two components.
    """
    if page.compression != COMPRESSION.JPEG or page.photometric != PHOTOMETRIC.RGB:
        return False
    if not (frame := _THREE_COMPONENTS.search(data, 0, _LONGEST_HEADER)):
        return False
    names, sampling, tables = (frame[1][at::3] for at in range(3))
    return len(set(sampling)) > 1 or (names == b"\1\2\3" and len(set(tables)) > 1)


def _decodes_to_ycbcr(page: TiffPage, data: bytes) -> bool:
    if page.compression in _JPEG_2000:
        # Bio-Formats uses Aperio's YCbCr code for RGB. The decoder converts subsampled chroma by itself.
        aperio = page.compression == COMPRESSION.APERIO_JP2000_YCBC and page.parent.is_svs
        stored_as_ycbcr = aperio or page.photometric == PHOTOMETRIC.YCBCR
        return stored_as_ycbcr and data.startswith(b"\xff\x4f") and data[_CHROMA_STEP_AT] == 1
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS


def _is_damaged(page: TiffPage, data: bytes) -> bool:
    if page.compression != COMPRESSION.JPEG and page.compression not in _JPEG_2000:
        return False
    end = data.rfind(_END_OF_IMAGE)
    if end < 0:
        return True
    if page.compression in _JPEG_2000:
        return data.find(_IMPOSSIBLE_JPEG_2000_ZEROS, 0, end) >= 0
    scan = data.find(_START_OF_SCAN) + len(_START_OF_SCAN)
    suspect = data.find(_SUSPECT_JPEG_ZEROS, scan, end) >= 0 or _STRAY_MARKER.search(data, scan, end)
    openslide_reads_it = page.is_tiled and page.chunks[2:] == (3,)
    return bool(suspect) and openslide_reads_it and _libjpeg_warns(page, data)


def _libjpeg_warns(page: TiffPage, data: bytes) -> bool:
    """imagecodecs hides libjpeg's warnings. OpenSlide raises them, so it is given the chunk as a slide."""
    import openslide

    with TemporaryDirectory() as folder:
        path = Path(folder) / "chunk.tiff"
        tifffile.imwrite(
            path,
            iter([data]),
            shape=page.chunks,
            dtype=np.uint8,
            tile=page.chunks[:2],
            compression="jpeg",
            jpegtables=page.jpegtables,
        )
        try:
            with openslide.OpenSlide(path) as slide:
                slide.read_region((0, 0), 0, (1, 1))
        except openslide.OpenSlideError:
            return True
    return False
