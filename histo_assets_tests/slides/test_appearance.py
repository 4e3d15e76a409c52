import cv2
import numpy as np
import polars as pl
import pytest
import tifffile

import histo_assets as ha
from histo_assets.clocks.looks import look_limits, odd_looks
from histo_assets.slides.appearance import Appearance
from histo_assets.slides.opening import open_slide
from histo_assets.slides.writing import write_picture_as_svs


def looks(picture):
    rows, columns = (side // 224 for side in picture.shape[:2])
    tiles = picture[: rows * 224, : columns * 224].reshape(rows, 224, columns, 224, 3).swapaxes(1, 2)
    appearance = Appearance()
    for batch in tiles:
        appearance.add(batch)
    return appearance.details()


def paler(picture, strength):
    return (255 * (picture / 255) ** strength).astype(np.uint8)


def test_real_skin_at_a_wrong_scale_or_very_pale_is_told_from_its_usual_range(shared_data):
    skin = tifffile.imread(shared_data / "slides" / "CMU-1-Small-Region.svs")[700:, 700:1800]
    usual = [paler(skin[top:], strength) for top in (0, 100, 200) for strength in (0.95, 1, 1.05)]
    limits = look_limits(pl.DataFrame(map(looks, usual)))
    scaled = [cv2.resize(skin, None, fx=by, fy=by, interpolation=cv2.INTER_AREA) for by in (0.5, 2)]
    found = odd_looks(pl.DataFrame(map(looks, [skin[50:], *scaled, paler(skin, 0.5)])), limits)
    assert found[0] is None
    assert [words in why for words, why in zip(["smaller", "larger", "paler"], found[1:], strict=True)] == [
        True
    ] * 3


def test_a_slides_header_names_its_scanner(shared_data):
    for name, scanner in (
        ("CMU-1-Small-Region.svs", "Aperio CPAPERIOCS"),
        ("test3-TRITC.ndpi", "hamamatsu C9600"),
    ):
        with open_slide(shared_data / "slides" / name) as slide:
            assert slide.scanner.startswith(scanner)


@pytest.mark.slow
def test_a_slide_with_a_wrong_pixel_size_or_a_pale_stain_is_not_ok(finished_demo, tmp_path):
    picture = tifffile.imread(finished_demo / "inputs" / "slides" / "DEMO-002-0226.svs")
    for name, pixels, mpp in (
        ("a", picture, 0.5),
        ("b", picture, 1.0),
        ("c", picture, 0.25),
        ("d", paler(picture, 0.5), 0.5),
    ):
        write_picture_as_svs(tmp_path / f"{name}.svs", pixels, mpp, codec="lossless")
    scores = ha.score(tmp_path, finished_demo / "results" / "clocks" / "lung.clock").sort("slide_id")
    assert scores["status"].to_list() == ["ok"] + ["far_from_training"] * 3
    assert [reason.split(": ")[1][:14] for reason in scores["reason"][1:]] == [
        "it was scanned",
        "its structures",
        "its stain is p",
    ]
