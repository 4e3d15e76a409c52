import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile

from histo_assets.errors import SlideStatus
from histo_assets.slides.files import find_slides
from histo_assets.slides.opening import open_slide
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.slides.builders import (
    HALF_MICRON,
    difference,
    on_white,
    overwrite_tags,
    pink,
    process,
    refused,
    whole,
)

PICTURE = pink(700, 523)
TILED = {"tile": (128, 128), "photometric": "rgb"}


def read(path, level=0):
    with open_slide(path) as slide:
        return whole(slide, level)


def by_openslide(path):
    with openslide.OpenSlide(path) as slide:
        return on_white(slide.read_region((0, 0), 0, slide.dimensions))


def downsamples(path):
    with open_slide(path) as slide:
        return [level.downsample for level in slide.levels]


def write_ycbcr_jpeg_2000(path, chunk, side):
    description = "Aperio Image Library\r\nJ2K/YUV16|MPP = 0.5"
    layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (side, side), "photometric": "rgb"}
    tifffile.imwrite(path, iter([chunk]), compression=33003, description=description, metadata=None, **layout)


@pytest.mark.parametrize("codec", ["jpeg", "jpeg2000", "lossless"])
def test_svs_equals_openslide(tmp_path, codec):
    write_picture_as_svs(path := tmp_path / "a.svs", PICTURE, 0.5, codec=codec)
    assert np.array_equal(read(path), by_openslide(path))
    assert downsamples(path) == [1, 4, 16]


def test_aperio_ycbcr_jpeg_2000(tmp_path):
    picture = PICTURE[:64, :64]
    ycbcr = cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb).take((0, 2, 1), axis=2)
    chunk = imagecodecs.jpeg2k_encode(ycbcr, codecformat="j2k", mct=False)
    write_ycbcr_jpeg_2000(path := tmp_path / "a.svs", chunk, 64)
    assert difference(read(path), picture).max() <= 1
    assert difference(read(path), by_openslide(path)).max() <= 1


def test_aperio_subsampled_ycbcr_is_converted_once(tmp_path):
    # Y 120, Cb 140 and Cr 190 at 4:2:2, from opj_compress: imagecodecs cannot write subsampled chroma.
    chunk = bytes.fromhex(
        "ff4fff51002f000000000010000000100000000000000000000000100000001000000000000000000003070101070201"
        "070201ff52000c00000001000004040001ff5c00044040ff6400040001ff90000a0000000000320001ff93c1f2071150"
        "54aff4c87fc1f20614005cadd67fc7d41c14005cadd11737800000000c2425ffd9"
    )
    write_ycbcr_jpeg_2000(path := tmp_path / "a.svs", chunk, 16)
    assert difference(read(path), by_openslide(path)).max() <= 1


def test_gt450_layout(tmp_path):
    """BigTIFF, YCbCr JPEG, and a label and macro that have no description."""
    header = (
        "Aperio Leica Biosystems GT450 v1.0.1\n700x523 [0,0,700x523] JPEG/YCC Q=91|AppMag = 40|MPP = 0,263"
    )
    with tifffile.TiffWriter(path := tmp_path / "a.svs", bigtiff=True) as file:
        file.write(PICTURE, compression="jpeg", description=header, metadata=None, **TILED)
        file.write(PICTURE[::2, ::2], metadata=None)
        file.write(PICTURE[::4, ::4], compression="jpeg", metadata=None, **TILED)
        file.write(PICTURE[::8, ::8], subfiletype=1, metadata=None)
        file.write(PICTURE[::16, ::16], subfiletype=9, metadata=None)
    with open_slide(path) as slide:
        assert slide.mpp == 0.263
    assert downsamples(path) == [1, 4]
    assert np.array_equal(read(path), by_openslide(path))


@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (128, 256), "compression": "zlib", "predictor": True},
        {"tile": (128, 128), "compression": "lzw", "byteorder": ">"},
        {"tile": (128, 128), "compression": "zstd", "bigtiff": True},
        {"tile": (128, 128), "compression": 33003},
        {"tile": (128, 128), "planarconfig": "separate"},
        {"rowsperstrip": 7, "planarconfig": "separate"},
        {"rowsperstrip": 50, "compression": "zlib"},
        {},
    ],
    ids=str,
)
def test_layouts_give_the_same_tiles(tmp_path, layout):
    data = np.moveaxis(PICTURE, 2, 0) if "planarconfig" in layout else PICTURE
    tifffile.imwrite(path := tmp_path / "a.tif", data, photometric="rgb", **layout, **HALF_MICRON)
    _, tiles, views = process(path)
    assert len(views) == 6
    for index, (x, y) in enumerate(tiles.coords):
        assert np.array_equal(views[index][0], PICTURE[y : y + 224, x : x + 224])


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
def test_transparency_is_glass(tmp_path, kind):
    alpha = np.tile(np.linspace(0, 255, 700).astype(np.uint8), (523, 1))[..., None]
    colour = PICTURE if kind == "unassalpha" else (PICTURE * (alpha / 255)).astype(np.uint8)
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.dstack([colour, alpha]), extrasamples=[kind], **TILED, **HALF_MICRON
    )
    assert difference(read(path), PICTURE * (alpha / 255) + (255 - alpha)).max() <= 1
    assert difference(read(path), by_openslide(path)).max() <= 1


def test_sparse_tiles_are_glass(tmp_path):
    chunks = iter([PICTURE[:128, :128], None])
    tifffile.imwrite(
        path := tmp_path / "a.tif", chunks, shape=(128, 256, 3), dtype="u1", **TILED, **HALF_MICRON
    )
    assert np.array_equal(read(path), np.hstack([PICTURE[:128, :128], np.full((128, 128, 3), 255)]))


def test_only_reductions_of_the_scan_are_levels(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(PICTURE[::5, ::5], description="macro", metadata=None)
        file.write(PICTURE, **TILED, **HALF_MICRON)
        file.write(PICTURE[::2, ::2], description="label", subfiletype=1, metadata=None, **TILED)
        file.write(PICTURE[:100, :350], subfiletype=1, **TILED)
        file.write(PICTURE[::3, ::3], subfiletype=1, **TILED)
        file.write(cv2.resize(PICTURE, (280, 209)), subfiletype=1, **TILED)
    assert downsamples(path) == [1, 2.5, 3]


@pytest.mark.parametrize(("size", "unit"), [(0.25, None), (250, "nm"), (0.00025, "mm")])
@pytest.mark.parametrize("axes", ["YXS", "CYX"])
def test_ome_tiff(tmp_path, size, unit, axes):
    metadata = {"axes": axes, "PhysicalSizeX": size, "PhysicalSizeY": size}
    metadata |= {"PhysicalSizeXUnit": unit, "PhysicalSizeYUnit": unit} if unit else {}
    options = TILED | {"photometric": "rgb" if axes == "YXS" else "minisblack"}
    stored = (lambda pixels: pixels) if axes == "YXS" else (lambda pixels: np.moveaxis(pixels, 2, 0))
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        file.write(stored(PICTURE), subifds=1, metadata=metadata, **options, **HALF_MICRON)
        file.write(stored(PICTURE[::4, ::4]), subfiletype=1, **options)
        file.write(PICTURE[::2, ::2], metadata={"Name": "label"}, **TILED)
    with open_slide(path) as slide:
        assert slide.mpp == pytest.approx(0.25)
    assert downsamples(path) == [1, 4]
    assert np.array_equal(read(path), PICTURE)
    assert np.array_equal(read(path, 1), PICTURE[::4, ::4])


def test_no_scan_of_an_ome_tiff_is_passed_over(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for scan in (PICTURE, PICTURE[:300]):
            file.write(scan, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}, **TILED)
    with refused(SlideStatus.UNSUPPORTED, "2 scans"):
        open_slide(path)


@pytest.mark.parametrize(("fraction", "unit"), [((2_000_000, 100), "CENTIMETER"), ((50_800, 1), "INCH")])
def test_resolution_tags(tmp_path, fraction, unit):
    tifffile.imwrite(path := tmp_path / "a.tif", PICTURE, resolution=(1, 1), resolutionunit=unit, **TILED)
    overwrite_tags(path, XResolution=fraction, YResolution=fraction)
    with open_slide(path) as slide:
        assert slide.mpp == 0.5


def test_imagej_microns(tmp_path):
    tifffile.imwrite(
        path := tmp_path / "a.tif", PICTURE, imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    with open_slide(path) as slide:
        assert slide.mpp == 0.25


def test_oblong_pixels_give_square_tiles(tmp_path):
    tall = PICTURE.repeat(2, axis=0)
    tifffile.imwrite(
        tmp_path / "a.tif", tall, resolution=(20_000, 40_000), resolutionunit="CENTIMETER", **TILED
    )
    tifffile.imwrite(tmp_path / "b.tif", PICTURE, **TILED, **HALF_MICRON)
    (mask, tiles, views), (square_mask, _, square_views) = (
        process(tmp_path / "a.tif"),
        process(tmp_path / "b.tif"),
    )
    assert tiles.pitch.tolist() == [224, 448]
    assert mask.area_mm2 == pytest.approx(square_mask.area_mm2)
    np.testing.assert_equal(views, square_views)


@pytest.mark.parametrize("subsampling", ["420", "444"])
def test_ycbcr_under_the_tag_for_rgb_keeps_its_colours(tmp_path, subsampling):
    tile = np.ascontiguousarray(PICTURE[:128, :128])
    stream = imagecodecs.jpeg8_encode(tile, level=95, subsampling=subsampling)
    without_jfif = stream[:2] + stream[4 + int.from_bytes(stream[4:6]) :]
    layout = {"shape": tile.shape, "dtype": np.uint8, "compression": "jpeg"} | TILED | HALF_MICRON
    tifffile.imwrite(path := tmp_path / "a.tif", iter([without_jfif]), **layout)
    overwrite_tags(path, PhotometricInterpretation=2)
    assert np.array_equal(read(path), imagecodecs.jpeg8_decode(stream))


def test_two_pixel_sizes_are_both_named_until_one_is_given(tmp_path):
    header = "Aperio Image Library\n1400x1046|MPP = 0.25"
    tifffile.imwrite(
        path := tmp_path / "a.tif", PICTURE, description=header, metadata=None, **TILED, **HALF_MICRON
    )
    with refused(SlideStatus.BAD_PIXEL_SIZE, "0.25 and 0.5 um/px.*--mpp"):
        open_slide(path)
    with open_slide(path, 0.25) as slide:
        assert slide.mpp == 0.25


def test_a_second_scan_in_a_plain_tiff_is_not_dropped_in_silence(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for part in (PICTURE[:300], PICTURE[300:]):
            file.write(part, metadata=None, **TILED, **HALF_MICRON)
    with refused(SlideStatus.UNSUPPORTED, "2 scans"):
        open_slide(path)


def test_ome_side_images_are_passed_over_and_channels_go_by_name(tmp_path):
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for name, pixels in (
            ("scan", PICTURE),
            ("label image", PICTURE[:99, :99]),
            ("macro image", PICTURE[::4, ::4]),
        ):
            file.write(pixels, metadata={"Name": name, **size}, **TILED)
    assert np.array_equal(read(path), PICTURE)
    channels = {"axes": "CYX", "Channel": {"Name": ["Blue", "Red", "Green"]}, **size}
    planes = np.moveaxis(PICTURE[..., [2, 0, 1]], 2, 0)
    tifffile.imwrite(path, planes, tile=(128, 128), photometric="minisblack", metadata=channels)
    assert np.array_equal(read(path), PICTURE)


def test_a_brightfield_qptiff(tmp_path):
    small = PICTURE[:522:2, ::2]
    pages = {
        "FullResolution": PICTURE,
        "Thumbnail": small[::2, ::2],
        "ReducedResolution": small,
        "Label": PICTURE[:400],
    }
    with tifffile.TiffWriter(path := tmp_path / "a.qptiff") as file:
        for kind, pixels in pages.items():
            words = "<{0}><ImageType>{1}</ImageType></{0}>".format("PerkinElmer-QPI-ImageDescription", kind)
            layout = {
                "subfiletype": int(kind == "ReducedResolution"),
                "software": "PerkinElmer-QPI",
                "metadata": None,
            }
            file.write(pixels, description=words, **layout, **TILED, **HALF_MICRON)
    assert [file.slide_id for file in find_slides([tmp_path])] == ["a"]
    assert (np.array_equal(read(path), PICTURE), downsamples(path)) == (True, [1, 2])
