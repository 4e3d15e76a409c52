"""Pictures, damaged files and plain readers for the slide tests."""

import struct
from contextlib import contextmanager

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from histo_assets.errors import SlideError
from histo_assets.recipe import Tiling
from histo_assets.slides.base import Box
from histo_assets.slides.mask import find_tissue
from histo_assets.slides.opening import open_slide
from histo_assets.slides.stream import stream_tiles
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.tiles import place_tiles

HALF_MICRON = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}


def pink(width, height, seed=0):
    """Synthetic tissue, in which no two places look alike."""
    noise = np.random.default_rng(seed).integers(-30, 31, (height // 6 + 1, width // 6 + 1, 3))
    return cv2.resize((noise + np.array([210, 120, 175])).astype(np.uint8), (width, height))


def repeated(picture, width, height):
    return np.pad(picture, ((0, height), (0, width), (0, 0)), mode="symmetric")[:height, :width]


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(np.int16) - b)


def whole(slide, level=0):
    pixels, corrupt = slide.read(level, Box(0, 0, slide.levels[level].width, slide.levels[level].height))
    assert not corrupt
    return pixels


def on_white(region):
    return np.asarray(Image.alpha_composite(Image.new("RGBA", region.size, "white"), region))[..., :3]


def streamed(slide, tiles, tiling, output_px, threads=2):
    """Each tile's views by its index."""
    views = {}
    for batch in stream_tiles(slide, tiles, tiling, [output_px], threads):
        assert views.keys().isdisjoint(batch.indices.tolist())
        views.update(zip(batch.indices.tolist(), batch.views[output_px], strict=True))
    return views


def process(path, mpp=None, **settings):
    """From a file to its mask, tiles and views."""
    tiling = Tiling(**{"widths": (224,)} | settings)
    with open_slide(path, mpp) as slide:
        mask = find_tissue(slide, read_thumbnail(slide), tiling.mask)
        tiles = place_tiles(slide, mask, tiling)
        return mask, tiles, streamed(slide, tiles, tiling, 224)


@contextmanager
def refused(status, words=None):
    with pytest.raises(SlideError, match=words) as caught:
        yield
    assert caught.value.status == status, caught.value


def overwrite_chunk(path, index, page=0, span=(0, 1), fill=bytes):
    """Replace a share of a stored tile with `fill(n)`, by default zeros."""
    with tifffile.TiffFile(path) as file:
        offset, length = file.pages[page].dataoffsets[index], file.pages[page].databytecounts[index]
    start, stop = (int(length * share) for share in span)
    with path.open("r+b") as file:
        file.seek(offset + start)
        file.write(fill(stop - start))


def overwrite_tags(path, page=0, **values):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            file.pages[page].tags[name].overwrite(value)


def write_jpeg_xr_czi(path, blocks, mpp):
    """Blocks are (RGB pixels, x, y, downsample, scene). pylibCZIrw writes neither JPEG XR nor pyramids.

    Returns where each block's compressed pixels start.
    """

    def segment(name, body):
        body += bytes(-len(body) % 32)
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    content, entries, starts = bytes(544), b"", []
    for m, (pixels, x, y, k, scene) in enumerate(blocks):
        height, width = pixels.shape[:2]
        axes = [
            (b"X", x, width * k, width),
            (b"Y", y, height * k, height),
            (b"C", 0, 1, 1),
            (b"S", scene, 1, 1),
        ]
        axes += [(b"M", m, 1, 1)] * (k == 1)
        entry = struct.pack("<2siqiiB5xi", b"DV", 3, len(content), 0, 4, 2 * (k > 1), len(axes))
        entry += b"".join(
            struct.pack("<4siifi", name, at, size, 0, stored) for name, at, size, stored in axes
        )
        data = imagecodecs.jpegxr_encode(np.ascontiguousarray(pixels), level=1.0)
        # Zeiss marks the pixels as BGR, which differs from RGB only in the last byte of a GUID.
        data = data.replace(b"\x8d\xc9\x0d", b"\x8d\xc9\x0c", 1)
        starts.append(len(content) + 32 + 256)
        head = (struct.pack("<iiq", 0, 0, len(data)) + entry).ljust(256, b"\0")
        content += segment(b"ZISRAWSUBBLOCK", head + data)
        entries += entry
    distances = "".join(f'<Distance Id="{axis}"><Value>{mpp * 1e-6}</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling></Metadata></ImageDocument>"
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml.encode())
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(blocks)) + entries)
    header = struct.pack("<ii44xqqiq", 1, 0, len(content) + len(metadata), len(content), 0, 0)
    path.write_bytes(segment(b"ZISRAWFILE", header.ljust(512, b"\0")) + content[544:] + metadata + directory)
    return starts
