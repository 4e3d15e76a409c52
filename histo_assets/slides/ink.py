"""Pen marks, on glass or over tissue, in a thumbnail whose glass is white."""

import cv2
import numpy as np

from histo_assets.slides.shapes import disk, without_small

_MIN_MARK_PX = 60
"""Smaller spots are dust, or pigment and blood within tissue."""
_FRINGE_PX = 6
_MAX_STROKE_RADIUS_PX = 50
_MAX_STROKE_ROUGHNESS = 40
"""Grey levels between neighbours. Stroma and lung are above 50."""


def find_ink(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Start from colours that haematoxylin and eosin cannot make, and follow each stroke from there."""
    lightest = np.maximum(np.maximum(red, green), blue)
    redness = red - green
    # Both stains absorb green most, so green above red is never stain.
    cold = _marks((redness < -15) | ((blue - red > 90) & (redness < 15)))
    black = _marks((lightest < 80) & (lightest > 3) & (lightest - green < 40))
    scarlet = _narrow(_marks((red > 130) & (green * 3 < red) & (blue * 2 < red)))
    ink = cold | black | scarlet
    if not ink.any():
        return ink

    # Thin red ink has the colour of eosin, and thin black ink that of crowded nuclei. They count only
    # where they are smooth, no broader than a pen's tip, and joined to a pool of ink.
    roughness = cv2.blur(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, disk(1)), (9, 9))
    smooth = roughness < _MAX_STROKE_ROUGHNESS
    reddish = (redness > 60) & ((blue - green) * 5 < redness * 2)
    dull = (lightest < 155) & (lightest - green < 55)
    red_pools = _marks((scarlet > 0) & (green * 5 < red) & (blue * 3 < red))
    for thin, pools in ((reddish, red_pools), (dull, black | cold)):
        if pools.any():
            ink |= _joined(_narrow((thin & smooth).view(np.uint8) & (1 - ink)) | ink, pools)

    rim = (redness < -4) | dull | (reddish & (redness > 90))
    for _ in range(_FRINGE_PX):
        ink |= cv2.dilate(ink, disk(1)) & rim
    return cv2.dilate(cv2.morphologyEx(ink, cv2.MORPH_CLOSE, disk(3)), disk(1))


def _marks(coloured: np.ndarray) -> np.ndarray:
    marks = cv2.morphologyEx(coloured.view(np.uint8), cv2.MORPH_OPEN, disk(1))
    return without_small(marks, _MIN_MARK_PX) if marks.any() else marks


def _narrow(areas: np.ndarray) -> np.ndarray:
    if not areas.any():
        return areas
    return areas - _joined(areas, cv2.distanceTransform(areas, cv2.DIST_C, 3) > _MAX_STROKE_RADIUS_PX)


def _joined(areas: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected areas that hold a seed."""
    labels = cv2.connectedComponents(areas)[1]
    return areas & np.isin(labels, np.unique(labels[seeds > 0]))
