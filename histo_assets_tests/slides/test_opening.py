import contextlib
import os
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.opening import open_slide
from histo_assets.slides.writing import write_czi, write_picture_as_svs
from histo_assets_tests.conftest import HAS_CZI
from histo_assets_tests.slides.builders import (
    HALF_MICRON,
    on_white,
    overwrite_tags,
    pink,
    process,
    refused,
    whole,
    write_jpeg_xr_czi,
)

PICTURE = pink(500, 480)
FORMATS = ["a.svs", "a.czi", "a.tif"]


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    write_picture_as_svs(folder / "a.svs", PICTURE, 0.5)
    if HAS_CZI:
        write_czi(folder / "a.czi", PICTURE, 0.5, chunk=256)
    tifffile.imwrite(folder / "a.tif", PICTURE, tile=(128, 128), compression="zlib", **HALF_MICRON)
    return folder


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("CMU-1-Small-Region.svs", None),
        ("CMU-1-Small-Region.jpeg.tiff", 0.499),
        ("tcga-cr-7395-01a-01-ts1.svs", 0.5),
        ("test3-TRITC.ndpi", None),
    ],
)
def test_real_slides_equal_openslide(shared_data, name, mpp):
    path = shared_data / "slides" / name
    with open_slide(path, mpp) as slide, openslide.OpenSlide(path) as reference:
        assert [(level.width, level.height) for level in slide.levels] == list(reference.level_dimensions)
        level = min(1, len(slide.levels) - 1)
        expected = on_white(reference.read_region((0, 0), level, reference.level_dimensions[level]))
        assert np.array_equal(whole(slide, level), expected)


def test_the_real_skin_gives_the_same_tiles_from_both_files(shared_data):
    mask, tiles, views = process(shared_data / "slides/CMU-1-Small-Region.svs")
    _, resaved, _ = process(shared_data / "slides/CMU-1-Small-Region.jpeg.tiff", 0.499)
    assert 0.55 < mask.area_mm2 < 0.8
    assert mask.ink_share == 0
    assert len(views) == len(tiles) == pytest.approx(len(resaved), abs=2)


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("CMU-1-Small-Region.jpeg.tiff", SlideStatus.BAD_PIXEL_SIZE, "0.00499 um/px.*--mpp.*`mpp` column"),
        ("tcga-cr-7395-01a-01-ts1.svs", SlideStatus.BAD_PIXEL_SIZE, "no pixel size.*--mpp"),
        ("RGB-8bit.czi", SlideStatus.NOT_BRIGHTFIELD, "fluorescence"),
        ("test3-TRITC.ndpi", SlideStatus.NOT_BRIGHTFIELD, "fluorescence"),
    ],
)
def test_real_refusals(shared_data, name, status, words):
    with refused(status, words):
        process(shared_data / "slides" / name)


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"resolution": (72, 72), "resolutionunit": "INCH"},
        {"resolution": (10, 10), "resolutionunit": "CENTIMETER"},
    ],
)
def test_a_missing_or_default_pixel_size_can_be_stated(tmp_path, tags):
    tifffile.imwrite(path := tmp_path / "a.tif", PICTURE, tile=(128, 128), **tags)
    with refused(SlideStatus.BAD_PIXEL_SIZE, "--mpp"):
        open_slide(path)
    assert [len(process(path, mpp)[1]) for mpp in (0.5, 0.25)] == [4, 1]


@pytest.mark.parametrize("mpp", [0, -0.5, 40, float("nan"), float("inf")])
def test_a_stated_pixel_size_must_be_plausible(good, mpp):
    with refused(SlideStatus.BAD_PIXEL_SIZE, "implausible"):
        open_slide(good / "a.svs", mpp)


@pytest.mark.parametrize("name", FORMATS)
@given(share=st.floats(0.001, 0.99))
def test_truncated_anywhere(good, name, share):
    data = (good / name).read_bytes()
    (path := good / f"cut-{name}").write_bytes(data[: int(len(data) * share)])
    with refused(SlideStatus.TRUNCATED):
        open_slide(path)


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "test3-TRITC.ndpi", "RGB-8bit.czi"])
@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.9])
def test_real_files_truncated(shared_data, tmp_path, name, share):
    data = (shared_data / "slides" / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * share)])
    with refused(SlideStatus.TRUNCATED):
        open_slide(tmp_path / name)


@pytest.mark.parametrize("name", FORMATS)
@given(seed=st.integers(0, 10**6))
def test_a_damaged_header_raises_only_slide_errors(good, name, seed):
    data, random = bytearray((good / name).read_bytes()), np.random.default_rng(seed)
    for position in random.integers(4, 1200 if name == "a.czi" else 330, 3):
        data[position] = random.integers(256)
    (path := good / f"damaged-{name}").write_bytes(data)
    with contextlib.suppress(SlideError):
        assert process(path)[2]


def test_missing_and_foreign_files(tmp_path):
    (tmp_path / "page.svs").write_text("<html>404 Not Found</html>")
    Image.fromarray(PICTURE).save(tmp_path / "picture.png")
    tifffile.imwrite(tmp_path / "deep.tif", PICTURE.astype(np.uint16), **HALF_MICRON)
    for name in ("page.svs", "picture.png", "deep.tif"):
        with refused(SlideStatus.UNSUPPORTED):
            open_slide(tmp_path / name)
    for path in (tmp_path, tmp_path / "absent.svs"):
        with refused(SlideStatus.MISSING_FILE):
            open_slide(path)


def test_fluorescence_tiffs(tmp_path):
    glow = np.zeros((900, 900, 3), np.uint8)
    glow[200:600, 200:600] = (10, 220, 120)
    tifffile.imwrite(tmp_path / "rgb.tif", glow, **HALF_MICRON)
    tifffile.imwrite(tmp_path / "channels.ome.tif", np.ones((2, 64, 64), np.uint16))
    for name in ("rgb.tif", "channels.ome.tif"):
        with refused(SlideStatus.NOT_BRIGHTFIELD, "fluorescence"):
            process(tmp_path / name)


@pytest.mark.parametrize("name", ["a.svs", "a.tif"])
@pytest.mark.parametrize(("side", "status"), [(2**31, SlideStatus.TOO_LARGE), (900_000, SlideStatus.CORRUPT)])
def test_absurd_dimensions(good, tmp_path, name, side, status):
    (path := tmp_path / name).write_bytes((good / name).read_bytes())
    overwrite_tags(path, ImageWidth=side, ImageLength=side)
    with refused(status):
        open_slide(path)


def test_a_czi_canvas_larger_than_any_slide(tmp_path):
    blocks = [(PICTURE[:64, :64], at, at, 1, 0) for at in (0, 900_000)]
    write_jpeg_xr_czi(path := tmp_path / "a.czi", blocks, 0.5)
    with refused(SlideStatus.TOO_LARGE, "450 x 450 mm"):
        open_slide(path)


@pytest.mark.parametrize("name", FORMATS)
def test_names_with_spaces_and_accents(good, tmp_path, name):
    (path := tmp_path / f"foie é [1], {name.upper()}").write_bytes((good / name).read_bytes())
    assert len(process(path)[2]) == 4


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="counts open files through /proc")
@pytest.mark.parametrize("name", FORMATS)
def test_closed_and_refused_slides_hold_no_file(good, name):
    slides = [open_slide(good / name) for _ in range(20)]
    for slide in slides:
        slide.close()
    with refused(SlideStatus.BAD_PIXEL_SIZE):
        open_slide(good / name, 99)
    assert str(good / name) not in map(os.path.realpath, Path("/proc/self/fd").iterdir())
