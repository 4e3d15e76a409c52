import multiprocessing
import os
import signal

import numpy as np
import pytest

from histo_assets.errors import SlideStatus
from histo_assets.slides.base import Box
from histo_assets.slides.opening import open_slide
from histo_assets.slides.plane import resize
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.writing import write_czi
from histo_assets_tests.slides.builders import difference, pink, process, refused, whole, write_jpeg_xr_czi


def test_negative_origin_and_channel_order(tmp_path):
    picture = pink(700, 500)
    picture[:50, :50] = (255, 0, 0)
    write_czi(path := tmp_path / "a.czi", picture, 0.1725, origin=(-138_240, -777), chunk=300)
    with open_slide(path) as slide:
        assert slide.mpp == pytest.approx(0.1725)
        assert np.array_equal(whole(slide), picture)


def test_every_scene_is_tiled_and_gaps_are_glass(tmp_path):
    scenes = [pink(448, 448, seed) for seed in (0, 1)]
    blocks = [(scenes[0], -5000, -100, 1, 0), (scenes[1], -5000 + 4480, -100 + 896, 1, 1)]
    write_jpeg_xr_czi(path := tmp_path / "a.czi", blocks, 0.5)
    mask, tiles, views = process(path)
    assert (len(mask.pieces), len(tiles)) == (2, 8)
    assert np.array_equal(views[0][0], scenes[0][:224, :224])
    assert np.array_equal(views[7][0], scenes[1][224:, 224:])
    with open_slide(path) as slide:
        gap, tissue = Box(1024, 0, 256, 256), Box(0, 0, 256, 256)
        assert [(slide.read(0, box)[0] == 255).all() for box in (gap, tissue, gap)] == [True, False, True]


@pytest.mark.parametrize("downsample", [8, 9])
def test_the_thumbnail_comes_from_the_pyramid(tmp_path, downsample):
    field = np.full((576, 576, 3), (200, 100, 160), np.uint8)
    canvas = np.zeros((576, 1728, 3), np.uint8)
    canvas[:, :576] = canvas[:, 1152:] = (150, 90, 200)
    reduced = resize(canvas, 1728 // downsample, 576 // downsample)
    blocks = [(field, -900, 7, 1, 0), (field, 252, 7, 1, 0), (reduced, -900, 7, downsample, 0)]
    write_jpeg_xr_czi(path := tmp_path / "a.czi", blocks, 0.5)
    with open_slide(path) as slide:
        row = read_thumbnail(slide).pixels[9]
    assert row[[9, 27, 45]].tolist() == [[150, 90, 200], [255, 255, 255], [150, 90, 200]]


def test_a_corrupt_field_is_dropped_while_threads_read_the_rest(tmp_path):
    picture = pink(2048, 2048)
    corners = [(x, y) for y in range(0, 2048, 256) for x in range(0, 2048, 256)]
    blocks = [(picture[y : y + 256, x : x + 256], x, y, 1, 0) for x, y in corners]
    starts = write_jpeg_xr_czi(path := tmp_path / "a.czi", blocks, 0.5)
    with path.open("r+b") as file:
        file.seek(starts[27])
        file.write(bytes(200))
    _, tiles, views = process(path)
    assert (len(tiles), len(views)) == (81, 77)
    for index, view in views.items():
        x, y = tiles.coords[index]
        assert difference(view[0], picture[y : y + 224, x : x + 224]).max() == 0


@pytest.mark.parametrize(
    ("pixels", "status"),
    [
        (np.ones((64, 64, 1), np.uint16), SlideStatus.NOT_BRIGHTFIELD),
        (np.ones((64, 64, 3), np.uint16), SlideStatus.UNSUPPORTED),
        (np.ones((64, 64, 3), np.uint8), SlideStatus.BAD_PIXEL_SIZE),
    ],
)
def test_refusals(tmp_path, pixels, status):
    from pylibCZIrw import czi

    with czi.create_czi(str(path := tmp_path / "a.czi")) as file:
        file.write(pixels)
    with refused(status):
        open_slide(path)


@pytest.mark.parametrize("position", [47, 79], ids=["data length", "number of dimensions"])
def test_an_impossible_length_never_reaches_libczi(tmp_path, position):
    write_czi(path := tmp_path / "a.czi", pink(300, 300), 0.5)
    data = bytearray(path.read_bytes())
    data[data.index(b"ZISRAWSUBBLOCK") + position] = 0xC4
    path.write_bytes(data)
    with refused(SlideStatus.CORRUPT, "impossible"):
        open_slide(path)


def test_a_crash_of_the_jpeg_xr_decoder_loses_one_area_and_not_the_process(tmp_path):
    picture = pink(512, 256)
    write_jpeg_xr_czi(path := tmp_path / "a.czi", [(picture, 0, 0, 1, 0)], 0.5)
    left, right = Box(0, 0, 256, 256), Box(256, 0, 256, 256)
    others = set(multiprocessing.active_children())
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(0, left)[0], picture[:, :256])
        (decoder,) = set(multiprocessing.active_children()) - others
        os.kill(decoder.pid, signal.SIGKILL)
        assert slide.read(0, left)[1] == [left]
        assert np.array_equal(slide.read(0, right)[0], picture[:, 256:])
