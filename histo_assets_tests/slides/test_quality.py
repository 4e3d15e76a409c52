import cv2
import numpy as np
import pytest

from histo_assets.slides.quality import BLURRED_BELOW, sharpness


def tiles_of(picture):
    corners = range(0, len(picture) - 223, 224)
    return np.array([picture[y : y + 224, x : x + 224] for y in corners for x in corners])


@pytest.mark.parametrize("name", ["stroma", "fat", "lung"])
def test_sharp_tissue_is_told_from_blurred(pictures, name):
    faded = 243 - (243 - pictures[name].clip(max=243)) // 3
    for sharp in (pictures[name], faded):
        assert sharpness(tiles_of(sharp)).min() > BLURRED_BELOW
    for sigma in (2, 4, 8):
        blurred = cv2.imencode(".jpg", cv2.GaussianBlur(pictures[name], (0, 0), sigma))[1]
        assert sharpness(tiles_of(cv2.imdecode(blurred, cv2.IMREAD_COLOR))).max() < BLURRED_BELOW


def test_glass_is_not_blurred():
    assert sharpness(np.full((2, 32, 32, 3), 243, np.uint8)).tolist() == [1, 1]
    assert sharpness(np.empty((0, 224, 224, 3), np.uint8)).shape == (0,)
