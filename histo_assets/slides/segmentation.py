"""Which pixels of a thumbnail are tissue. Sizes are in its pixels: 16 um a side, 3,906 to the mm2."""

import cv2
import numpy as np

from histo_assets.recipe import MaskMethod
from histo_assets.slides.base import GLASS
from histo_assets.slides.glass import glass_colour
from histo_assets.slides.ink import find_ink
from histo_assets.slides.shapes import disk, without_small

_PAPER_MIN_PIECE_PX, _PAPER_MIN_HOLE_PX = 500, 50

_MIN_PIECE_PX = 100
_MIN_HOLE_PX = 250
"""Fat cells and most alveoli are smaller, and belong to their tissue."""
_FAT_CELL_RADIUS_PX = 5
_MAX_EDGE_WIDTH_PX, _MIN_EDGE_LENGTH_PX = 10, 150


def segment(pixels: np.ndarray, method: MaskMethod) -> tuple[np.ndarray, np.ndarray]:
    """Tissue and pen ink, as binary uint8 pictures."""
    red, green, blue = (
        cv2.multiply(channel, GLASS / glass, dtype=cv2.CV_16S)
        for channel, glass in zip(cv2.split(pixels), glass_colour(pixels).tolist(), strict=True)
    )
    ink = find_ink(red, green, blue)
    return _paper(pixels) if method == "paper" else _default(red, green, blue, ink), ink


def _paper(pixels: np.ndarray) -> np.ndarray:
    from skimage import color, filters, morphology

    signal = color.rgb2hed(pixels)[..., :2].min(axis=2)
    tissue = morphology.dilation(signal > filters.threshold_otsu(signal), morphology.disk(2))
    tissue[[0, -1]] = tissue[:, [0, -1]] = False
    tissue = morphology.remove_small_objects(tissue, max_size=_PAPER_MIN_PIECE_PX - 1)
    return morphology.remove_small_holes(tissue, max_size=_PAPER_MIN_HOLE_PX - 1).view(np.uint8)


def _default(red: np.ndarray, green: np.ndarray, blue: np.ndarray, ink: np.ndarray) -> np.ndarray:
    clear_of_ink = 1 - ink
    tissue = _stained(red, green, blue) & clear_of_ink
    # Within a margin of glass, so that a strip between tissue and the scan's edge is not taken for a hole.
    margin = _FAT_CELL_RADIUS_PX + 1
    tissue = cv2.morphologyEx(np.pad(tissue, margin), cv2.MORPH_CLOSE, disk(_FAT_CELL_RADIUS_PX))
    tissue = 1 - without_small(1 - tissue, _MIN_HOLE_PX)[margin:-margin, margin:-margin]
    tissue = cv2.morphologyEx(tissue & clear_of_ink, cv2.MORPH_OPEN, disk(1))
    return _without_straight_lines(without_small(tissue, min(_MIN_PIECE_PX, tissue.size // 2)))


def _stained(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Both stains absorb green most, while dust, shadows and glass edges are grey.

    Thresholds are fixed against the glass, so that dark tissue does not hide pale tissue beside it.
    """
    pinkness = red + blue - 2 * green
    darkness = GLASS - green
    plain = (pinkness >= 16) & (darkness >= 8) & (pinkness * 4 >= darkness)
    # In fat, colour is too faint for single pixels, but cell walls stand out from their surroundings.
    walls = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8)) >= 3
    nearby_pinkness, nearby_darkness = (
        cv2.boxFilter(values, -1, (5, 5), normalize=False) for values in (pinkness.clip(-16, 16), darkness)
    )
    faint = walls & (darkness >= 4) & (nearby_pinkness >= 60) & (nearby_pinkness * 6 >= nearby_darkness)
    # JPEG leaves a pale pink echo on the glass beside dark tissue.
    echo = darkness * 6 < cv2.dilate(darkness, np.ones((9, 9), np.uint8))
    return ((plain | faint) & ~echo).view(np.uint8)


def _without_straight_lines(tissue: np.ndarray) -> np.ndarray:
    """Stain collects along the edge of a cover slip."""
    for outline in cv2.findContours(tissue, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        width, length = sorted(cv2.minAreaRect(outline)[1])
        if width < _MAX_EDGE_WIDTH_PX and length > _MIN_EDGE_LENGTH_PX:
            cv2.drawContours(tissue, [outline], 0, 0, cv2.FILLED)
    return tissue
