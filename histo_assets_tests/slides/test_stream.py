import struct
import tracemalloc
from collections import Counter
from unittest import mock

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageCms

from histo_assets.errors import SlideStatus
from histo_assets.recipe import Tiling
from histo_assets.slides import plane, stream, tiff
from histo_assets.slides.opening import open_slide
from histo_assets.slides.openslide_formats import OpenSlideSlide
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.tiles import Tiles
from histo_assets.slides.writing import write_czi, write_picture_as_svs, write_svs
from histo_assets_tests.slides.builders import (
    HALF_MICRON,
    difference,
    on_white,
    pink,
    process,
    refused,
    streamed,
)

cases = st.fixed_dictionaries(
    {
        "size": st.tuples(st.integers(260, 700), st.integers(260, 700)),
        "chunk": st.sampled_from([32, 48, 80, 240, 256]),
        "widths": st.sampled_from([(32, 64, 128, 256), (64, 128)])
        | st.lists(st.integers(16, 64).map(lambda half: 2 * half), min_size=1, max_size=3),
        "shrink": st.sampled_from([1, 2]),
        "share": st.sampled_from([0.1, 0.5, 1]),
        "threads": st.integers(1, 4),
    }
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """With small blocks, so that small slides have many seams."""
    with mock.patch.object(plane, "_BLOCK_PX", 128):
        yield tmp_path_factory.mktemp("stream") / "a.svs"


def prepare(path, case):
    write_picture_as_svs(
        path, pink(*case["size"]), 0.5 / case["shrink"], chunk=case["chunk"], codec="lossless", downsamples=()
    )
    tiling = Tiling(widths=case["widths"])
    pitch = tiling.stride * case["shrink"]
    chosen = np.random.default_rng(0).random(np.array(case["size"]) // pitch) < case["share"]
    chosen[-1, -1] = True
    return Tiles(np.argwhere(chosen), np.array([pitch, pitch], float)), tiling


@given(case=cases, reader=st.sampled_from([open_slide, OpenSlideSlide]), strip=st.sampled_from([100, 32_768]))
def test_the_stream_equals_plain_reads(path, case, reader, strip):
    tiles, tiling = prepare(path, case)
    with reader(path) as slide, mock.patch.object(stream, "_STRIP_PX", strip):
        views = streamed(slide, tiles, tiling, 32, case["threads"])
    assert sorted(views) == list(range(len(tiles)))
    with openslide.OpenSlide(path) as reference:
        for index, corner in enumerate(tiles.coords):
            for view, width in zip(views[index], tiling.widths, strict=True):
                origin = corner - (width - tiling.stride) // 2 * case["shrink"]
                region = reference.read_region(origin.tolist(), 0, (width * case["shrink"],) * 2)
                native = plane.resize(on_white(region).astype(np.float32), width, width)
                expected = cv2.resize(native, (32, 32), interpolation=cv2.INTER_AREA)
                # Each halving rounds to whole grey levels.
                assert difference(view, expected).max() <= (2 if width * case["shrink"] > 32 else 0)


@given(case=cases)
def test_each_chunk_under_a_view_is_decoded_once_and_no_other(path, case):
    tiles, tiling = prepare(path, case)
    with open_slide(path) as slide, mock.patch.object(tiff, "decode_chunk", wraps=tiff.decode_chunk) as spy:
        streamed(slide, tiles, tiling, 32, case["threads"])
    (width, height), chunk = case["size"], case["chunk"]
    y, x = np.ogrid[:height, :width]
    chunk_of_pixel = y // chunk * -(-width // chunk) + x // chunk
    margin, seen = (tiling.widths[-1] - tiling.stride) // 2 * case["shrink"], np.zeros((height, width), bool)
    for left, top in tiles.coords:
        seen[
            max(0, top - margin) : top + tiles.width + margin,
            max(0, left - margin) : left + tiles.width + margin,
        ] = True
    assert Counter(call.args[1] for call in spy.call_args_list) == Counter(
        np.unique(chunk_of_pixel[seen]).tolist()
    )


def test_memory_does_not_grow_with_the_slide(tmp_path):
    band = pink(1024, 256)
    write_svs(path := tmp_path / "a.svs", lambda *_: band, (1024, 256 * 256), 4, chunk=256, downsamples=())
    tiles = Tiles(np.argwhere(np.ones((4, 292)).T)[:, ::-1], np.array([224.0, 224.0]))
    tracemalloc.start()
    with open_slide(path, 0.5) as slide, mock.patch("histo_assets.slides.thumbnail._MAX_THREADS", 2):
        read_thumbnail(slide)
        n_tiles = sum(len(batch.indices) for batch in stream.stream_tiles(slide, tiles, Tiling(), [224], 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_tiles == len(tiles)
    assert peak < 1024 * 256 * 256 * 3 / 2


def linear_profile():
    """sRGB's primaries with no gamma."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    curve = profile.index(b"para")
    profile[curve + 8 : curve + 16] = struct.pack(">HHI", 0, 0, 1 << 16)
    return bytes(profile)


def test_a_profile_is_applied_only_when_asked(tmp_path):
    picture, path = pink(448, 448), tmp_path / "a.tif"
    tifffile.imwrite(path, picture, tile=(128, 128), iccprofile=linear_profile(), **HALF_MICRON)
    stored, converted = (process(path, colour=name, widths=(224, 448))[2][0] for name in ("stored", "srgb"))
    assert np.array_equal(stored[0], picture[:224, :224])
    assert difference(converted[0], 255 * (1.055 * (stored[0] / 255) ** (1 / 2.4) - 0.055)).max() <= 1
    assert (converted[1, :56] == 255).all()
    with OpenSlideSlide(path) as slide:
        assert slide.icc_profile[128:] == linear_profile()[128:]


def test_a_broken_profile_matters_only_when_asked_for(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", pink(448, 448), iccprofile=b"broken" * 30, **HALF_MICRON)
    assert len(process(path)[2]) == 4
    with refused(SlideStatus.CORRUPT, "ICC"):
        process(path, colour="srgb")


@pytest.fixture(scope="module")
def section(pictures):
    picture = np.full((1500, 1900, 3), 243, np.uint8)
    picture[230:1254, 200:1224], picture[230:1254, 1224:1736] = pictures["stroma"], pictures["fat"][:, :512]
    return picture


@pytest.mark.parametrize("suffix", ["svs", "czi"])
@pytest.mark.parametrize("mpp", [0.5, 0.502, 0.55, 0.25, 0.1725])
def test_any_scanner_gives_the_same_tiles(tmp_path, section, suffix, mpp):
    write_picture_as_svs(tmp_path / "reference.svs", section, 0.5, codec="lossless")
    scanned = cv2.resize(section, None, fx=0.5 / mpp, fy=0.5 / mpp, interpolation=cv2.INTER_CUBIC)
    (write_czi if suffix == "czi" else write_picture_as_svs)(path := tmp_path / f"a.{suffix}", scanned, mpp)
    reference, (_, tiles, views) = process(tmp_path / "reference.svs")[1], process(path)
    assert len(views) == pytest.approx(len(reference), rel=0.1)
    assert tiles.pitch * mpp == pytest.approx(112, rel=0.005)
    for index, view in views.items():
        # The view against the original section, at the place that the tile's coordinates name.
        x, y = (tiles.cells[index] + 0.5) * tiles.pitch * mpp / 0.5 - 0.5
        expected = cv2.getRectSubPix(section, (224, 224), (x, y))
        assert difference(view[0].mean(axis=(0, 1)).round(), expected.mean(axis=(0, 1))).max() < 1.5
        assert np.corrcoef(view[0, ..., 1].ravel(), expected[..., 1].ravel())[0, 1] > 0.95
