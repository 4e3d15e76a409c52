import numpy as np
import pytest
import tifffile

from histo_assets.errors import SlideStatus
from histo_assets.recipe import Tiling
from histo_assets.slides.base import Box
from histo_assets.slides.opening import open_slide
from histo_assets.slides.openslide_formats import OpenSlideSlide
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.slides.builders import (
    HALF_MICRON,
    difference,
    overwrite_chunk,
    overwrite_tags,
    pink,
    process,
    refused,
    streamed,
)

PICTURE = pink(2240, 2240)
FILLS = {"zeros": bytes, "ones": lambda n: b"\xff" * n, "noise": lambda n: np.random.default_rng(0).bytes(n)}


def corrupt_chunks(path):
    with open_slide(path, 0.5) as slide:
        return slide.read(0, Box(0, 0, slide.levels[0].width, slide.levels[0].height))[1]


@pytest.mark.parametrize("codec", ["jpeg", "lossless"])
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("span", [(0, 1), (0, 0.1), (0.3, 0.6), (0.5, 1)])
def test_damage_is_caught(tmp_path, codec, fill, span):
    write_picture_as_svs(path := tmp_path / "a.svs", PICTURE[:480, :480], 0.5, codec=codec)
    overwrite_chunk(path, 1, span=span, fill=FILLS[fill])
    assert corrupt_chunks(path) == [Box(240, 0, 240, 240)]


@pytest.mark.parametrize("span", [(0, 1), (0.3, 0.6), (0.5, 1)])
@pytest.mark.parametrize(
    ("name", "index"), [("CMU-1-Small-Region.svs", 64), ("tcga-cr-7395-01a-01-ts1.svs", 98)]
)
def test_zeros_in_real_slides_are_caught(shared_data, tmp_path, name, index, span):
    (path := tmp_path / name).write_bytes((shared_data / "slides" / name).read_bytes())
    overwrite_chunk(path, index, span=span)
    with open_slide(path, 0.5) as slide:
        assert len(slide.read(0, Box(0, 0, 2400, 1700))[1]) == 1


def test_zeros_that_encode_flat_glass_are_not_damage(tmp_path):
    glass = np.full((256, 256, 3), 240, np.uint8)
    jpeg = {"compression": "jpeg", "compressionargs": {"optimize": True}}
    tifffile.imwrite(path := tmp_path / "a.tif", glass, tile=(256, 256), **jpeg, **HALF_MICRON)
    assert bytes(200) in path.read_bytes()[-300:]
    assert corrupt_chunks(path) == []


@pytest.mark.parametrize("downsamples", [(4, 16), ()])
def test_a_corrupt_chunk_costs_only_the_tiles_on_it(tmp_path, downsamples):
    write_picture_as_svs(path := tmp_path / "a.svs", PICTURE, 0.5, chunk=448, downsamples=downsamples)
    *_, clean = process(path)
    overwrite_chunk(path, 12)
    _, tiles, views = process(path)
    assert len(tiles) == 100
    np.testing.assert_equal(views, {i: view for i, view in clean.items() if i not in (44, 45, 54, 55)})


@pytest.mark.parametrize("downsamples", [(4, 16), ()])
def test_much_damage_fails_the_slide(tmp_path, downsamples):
    write_picture_as_svs(path := tmp_path / "a.svs", PICTURE, 0.5, chunk=448, downsamples=downsamples)
    for index in (0, 12, 24):
        overwrite_chunk(path, index)
    with refused(SlideStatus.CORRUPT, "over 5%"):
        process(path)


@pytest.mark.parametrize("damage", ["zeroed", "two levels", "absent"])
def test_damage_in_a_coarse_level_is_mended_from_a_finer_one(tmp_path, damage):
    picture = PICTURE.copy()
    picture[:, 600:1200] = 243
    write_picture_as_svs(path := tmp_path / "a.svs", picture, 0.5, chunk=64)
    with open_slide(path) as slide:
        clean = read_thumbnail(slide).pixels
    if damage == "absent":
        overwrite_tags(path, page=3, TileByteCounts=(0,) * 9)
    else:
        overwrite_chunk(path, 0, page=3)
    if damage == "two levels":
        overwrite_chunk(path, 10, page=2)
    with open_slide(path) as slide:
        assert difference(read_thumbnail(slide).pixels, clean).mean() < 3


def test_openslide_reads_on_after_an_error(tmp_path):
    write_picture_as_svs(path := tmp_path / "a.svs", PICTURE, 0.5)
    overwrite_chunk(path, 44)
    _, tiles, expected = process(path)
    with OpenSlideSlide(path) as slide:
        assert slide.read(0, Box(960, 960, 480, 240))[1] == [Box(960, 960, 240, 240)]
        assert slide.read(0, Box(960, 960, 480, 240), np.array([[False, True]]))[1] == []
        np.testing.assert_equal(streamed(slide, tiles, Tiling(widths=(224,)), 224, threads=4), expected)
    assert len(expected) == 96


def test_damage_in_a_real_ndpi_is_confined(shared_data, tmp_path):
    original = shared_data / "slides/test3-TRITC.ndpi"
    (path := tmp_path / "a.ndpi").write_bytes(original.read_bytes())
    with tifffile.TiffFile(path) as file:
        index = len(file.pages[0].dataoffsets) // 20
    overwrite_chunk(path, index, span=(0.2, 0.8))
    box = Box(0, 0, 4096, 768)
    with open_slide(path) as slide, open_slide(original) as clean:
        (pixels, corrupt), expected = slide.read(0, box), clean.read(0, box)[0]
    assert 0 < len(corrupt) <= 16
    for x, y, width, height in corrupt:
        expected[y : y + height, x : x + width] = 255
    assert np.array_equal(pixels, expected)


def test_a_small_real_slide_survives_one_bad_chunk(shared_data, tmp_path):
    (path := tmp_path / "a.svs").write_bytes((shared_data / "slides/CMU-1-Small-Region.svs").read_bytes())
    overwrite_chunk(path, 84, fill=FILLS["noise"])
    _, tiles, views = process(path)
    assert len(tiles) - len(views) == 4
