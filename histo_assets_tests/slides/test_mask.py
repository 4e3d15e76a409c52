import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage
from skimage import color, filters

from histo_assets.errors import SlideStatus
from histo_assets.recipe import Tiling
from histo_assets.slides.mask import Mask, find_tissue, read_geojson, write_geojson
from histo_assets.slides.opening import open_slide
from histo_assets.slides.overlay import write_overlay
from histo_assets.slides.plane import resize
from histo_assets.slides.segmentation import segment
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.tiles import place_tiles, read_tiles, write_tiles
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.slides import scenes
from histo_assets_tests.slides.builders import pink, process, refused, repeated

# Model-labelled centre lines of pen strokes, and boxes of clean tissue, in each picture's own pixels.
RINGS = [(402, 313, 12, 21), (180, 388, 14, 19), (245, 378, 21, 19), (273, 283, 22, 21), (222, 172, 14, 17)]
STROKES = {
    "three pens": [
        [(397, 213), (430, 235), (452, 260), (461, 300), (460, 335), (440, 370)],
        [(35, 70), (45, 100), (62, 150)],
        [(410, 105), (421, 130), (410, 165), (385, 188)],
        [(55, 405), (80, 428), (108, 422), (125, 445), (170, 457)],
        [(222, 30), (300, 45), (395, 65)],
        [(35, 430), (55, 480), (140, 500), (230, 490)],
        [(250, 465), (340, 450), (400, 410), (450, 378)],
        *(cv2.ellipse2Poly((x, y), (a, b), 0, 0, 360, 10) for x, y, a, b in RINGS),
    ],
    "green pen": [[(450, 0), (380, 200), (270, 380), (235, 500), (235, 630)]],
    "blue pen": [[(150, 63), (160, 69), (173, 70)], [(156, 103), (155, 132)]],
}
CLEAN = {"three pens": (290, 235, 380, 255), "green pen": (520, 100, 750, 600), "blue pen": (70, 60, 110, 75)}


@pytest.mark.parametrize(
    "glass", [(243, 243, 243), (215, 215, 215), (226, 215, 224), (236, 232, 210), (215, 228, 235)]
)
def test_default_keeps_tissue_and_nothing_else(tmp_path, pictures, glass):
    picture, truth = scenes.lay_out(pictures, glass)
    mask, kept = scenes.mask_of(picture, tmp_path / "a.svs")
    share = scenes.shares(kept, truth)
    assert min(share[name] for name in ("fat", "stroma", "lung", "fragments")) >= 0.9, share
    assert max(share[name] for name in ("glass", "edges")) <= 0.02, share
    assert max(share[name] for name in (*scenes.PENS, "lumen")) <= 0.1, share
    ink, tissue = truth["ink"].sum(), (~truth["glass"] & ~truth["lumen"]).sum()
    assert mask.ink_share == pytest.approx(ink / tissue, abs=0.06)


@pytest.mark.parametrize("downsamples", [(4, 16), ()])
def test_fat_beside_stroma_at_full_resolution(tmp_path, pictures, downsamples):
    picture = np.full((3072, 5120, 3), 243, np.uint8)
    picture[500:2548, 500:2548] = repeated(pictures["stroma"], 2048, 2048)
    picture[500:2548, 2548:4596] = repeated(pictures["fat"], 2048, 2048)
    write_picture_as_svs(tmp_path / "a.svs", picture, 0.5, downsamples=downsamples)
    tissue = shapely.union_all(process(tmp_path / "a.svs")[0].pieces)
    fat, glass = (
        shapely.box(2548, 500, 4596, 2548),
        shapely.box(0, 0, 5120, 3072) - shapely.box(500, 500, 4596, 2548),
    )
    assert (tissue & fat).area / fat.area >= 0.9
    assert (tissue & glass).area / glass.area <= 0.02


@pytest.mark.parametrize(
    ("name", "zoom", "pen_px"),
    [
        ("three pens", 1, 7),
        ("three pens", 2, 7),
        ("green pen", 0.25, 90),
        ("green pen", 1, 90),
        ("blue pen", 4, 5),
    ],
)
def test_real_pen_marks(pictures, name, zoom, pen_px):
    height, width = pictures[name].shape[:2]
    tissue, _ = segment(resize(pictures[name], int(width * zoom), int(height * zoom)), "default")
    tissue = cv2.resize(tissue, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    ink = cv2.polylines(np.zeros_like(tissue), [np.array(line) for line in STROKES[name]], False, 1, pen_px)
    left, top, right, bottom = CLEAN[name]
    assert tissue[ink > 0].mean() <= 0.1
    assert tissue[top:bottom, left:right].mean() >= 0.95


def test_grey_glass_beside_unscanned_white_in_a_real_slide(shared_data):
    with open_slide(shared_data / "slides/tcga-cr-7395-01a-01-ts1.svs", 2) as slide:
        pixels = read_thumbnail(slide).pixels
    tissue, ink = segment(pixels, "default")
    stained = ndimage.binary_fill_holes(np.ptp(pixels, axis=2) > 25)
    assert tissue[stained].mean() > 0.98
    assert tissue[~ndimage.binary_dilation(stained, iterations=2)].mean() < 0.02
    assert not ink.any()


@pytest.mark.parametrize("name", ["stroma", "fat", "lung"])
def test_a_slide_that_is_all_tissue(pictures, name):
    side = len(pictures[name]) // 32
    assert segment(repeated(resize(pictures[name], side, side), 200, 200), "default")[0].mean() > 0.97


@pytest.mark.parametrize(
    "colour", [(70, 40, 120), (190, 45, 70), (238, 222, 236)], ids=["lymphoid", "blood", "faded"]
)
def test_extreme_tissue_is_neither_ink_nor_glass(colour):
    pixels = np.full((300, 300, 3), 243, np.uint8)
    pixels[50:250, 50:250] = colour + np.random.default_rng(0).integers(-5, 6, (200, 200, 1))
    tissue, _ = segment(pixels, "default")
    assert tissue.sum() == pytest.approx(200 * 200, rel=0.01)


def test_black_padding_is_neither_tissue_nor_fluorescence(tmp_path):
    picture = np.zeros((2048, 2048, 3), np.uint8)
    picture[:896, :896] = pink(896, 896)
    write_picture_as_svs(tmp_path / "a.svs", picture, 0.5)
    mask, tiles, _ = process(tmp_path / "a.svs")
    assert (len(tiles), mask.ink_share) == (16, 0)


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("glass", [(255, 255, 255), (243, 243, 243), (225, 217, 224)])
def test_blank(tmp_path, method, glass):
    write_picture_as_svs(tmp_path / "a.svs", np.full((960, 960, 3), glass, np.uint8), 0.5)
    with refused(SlideStatus.BLANK):
        process(tmp_path / "a.svs", mask=method)


@pytest.mark.parametrize("blur", [0.1, 8])
def test_a_small_or_blurred_piece_gives_tiles(tmp_path, blur):
    picture = np.full((1400, 1400, 3), 245, np.uint8)
    picture[448:1120, 448:1120] = pink(672, 672)
    write_picture_as_svs(tmp_path / "a.svs", cv2.GaussianBlur(picture, (0, 0), blur), 0.5)
    _, tiles, views = process(tmp_path / "a.svs")
    assert tiles.cells.tolist() == [[x, y] for y in (2, 3, 4) for x in (2, 3, 4)]
    assert len(views) == 9


def test_paper_follows_its_steps(pictures):
    pixels = pictures["three pens"]
    hed = color.rgb2hed(pixels)
    signal = np.minimum(hed[..., 0], hed[..., 1])
    y, x = np.ogrid[-2:3, -2:3]
    tissue = ndimage.binary_dilation(signal > filters.threshold_otsu(signal), x * x + y * y <= 4)
    tissue = np.pad(tissue[1:-1, 1:-1], 1)

    def at_least(binary, n_px):
        labels = ndimage.label(binary)[0]
        return binary & (np.bincount(labels.ravel())[labels] >= n_px)

    expected = ~at_least(~at_least(tissue, 500), 50)
    assert (expected & ~tissue).any()
    assert (tissue & ~expected).any()
    assert np.array_equal(segment(pixels, "paper")[0], expected)


def test_tiles_follow_the_quarter_point_and_hole_rule(tmp_path):
    write_picture_as_svs(tmp_path / "a.svs", pink(1120, 224), 0.5)
    hole = shapely.box(540, 100, 580, 130).exterior
    mask = Mask([shapely.Polygon(shapely.box(160, 0, 950, 224).exterior, [hole])], 0.5)
    with open_slide(tmp_path / "a.svs") as slide:
        assert place_tiles(slide, mask, Tiling()).coords.tolist() == [[0, 0], [224, 0], [672, 0]]


def test_tiles_lie_on_tissue_wherever_it_is(tmp_path, pictures):
    picture, truth = scenes.lay_out(pictures)
    mask, _ = scenes.mask_of(picture, tmp_path / "a.svs")
    with open_slide(tmp_path / "a.svs") as slide:
        tiles = place_tiles(slide, mask, Tiling())
    tiled = np.zeros(picture.shape[:2], bool)
    for x, y in tiles.coords:
        tiled[y : y + tiles.width, x : x + tiles.width] = True
    share = scenes.shares(tiled[::4, ::4], truth)
    assert min(share[name] for name in ("fat", "stroma", "lung")) >= 0.9, share
    on_glass = [truth["glass"][y : y + tiles.width, x : x + tiles.width].all() for x, y in tiles.coords]
    assert np.mean(on_glass) <= 0.01
    assert share["ink"] <= 0.1, share


def test_outputs_round_trip(tmp_path, pictures):
    mask, _ = scenes.mask_of(scenes.lay_out(pictures)[0], tmp_path / "a.svs")
    with open_slide(tmp_path / "a.svs") as slide:
        thumbnail, tiles = read_thumbnail(slide), place_tiles(slide, mask, Tiling())
        assert find_tissue(slide, thumbnail, "default") == mask
    write_geojson(mask, tmp_path / "mask.geojson")
    write_tiles(tiles, tmp_path / "tiles.h5")
    write_overlay(thumbnail, mask, tiles, tmp_path / "overlay.png")
    assert shapely.is_valid(mask.pieces).all()
    assert read_geojson(tmp_path / "mask.geojson") == mask
    assert np.array_equal(read_tiles(tmp_path / "tiles.h5").cells, tiles.cells)
    with h5py.File(tmp_path / "tiles.h5") as file:
        assert file["coords"].attrs["patch_size"] == 28
    assert Image.open(tmp_path / "overlay.png").size == (800, 640)


def test_the_default_path_loads_no_heavy_library():
    code = "import sys, histo_assets.slides.opening, histo_assets.slides.stream; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"skimage", "scipy", "openslide", "pylibCZIrw"} & set(loaded.split())
