"""Pen marks, on glass or over tissue, in a thumbnail whose glass is white."""

import cv2
import numpy as np

from histo_assets.slides.shapes import disk, without_small

_MIN_MARK_PX = 60
"""Smaller spots are dust, or pigment and blood within tissue."""
_FRINGE_PX = 5
_MAX_RED_STROKE_RADIUS_PX = 50


def find_ink(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Colours that haematoxylin and eosin cannot make, grown into the paler rim of each stroke."""
    lightest = np.maximum(np.maximum(red, green), blue)
    # Both stains absorb green most, so green above red is never stain.
    cold = (green - red > 15) | ((blue - red > 90) & (red - green < 15))
    black = (lightest < 80) & (lightest > 3) & (lightest - green < 40)
    scarlet = (red > 130) & (green * 3 < red) & (blue * 2 < red)
    cores = (cold | black).view(np.uint8) | _strokes(scarlet.view(np.uint8))
    if cv2.countNonZero(cores) < _MIN_MARK_PX:
        return np.zeros_like(cores)
    ink = without_small(cv2.morphologyEx(cores, cv2.MORPH_OPEN, disk(1)), _MIN_MARK_PX)
    rim = (green - red > 4) | (lightest < 140) | ((red - green > 90) & (red - blue > 55))
    for _ in range(_FRINGE_PX):
        ink |= cv2.dilate(ink, disk(1)) & rim
    return cv2.dilate(cv2.morphologyEx(ink, cv2.MORPH_CLOSE, disk(3)), disk(1))


def _strokes(scarlet: np.ndarray) -> np.ndarray:
    """Blood can be as red as a pen, so areas broader than a pen's tip are spared."""
    if not scarlet.any():
        return scarlet
    n_areas, labels = cv2.connectedComponents(scarlet)
    labels = labels.view(np.int32)
    narrow = (np.arange(n_areas) > 0).astype(np.uint8)
    narrow[labels[cv2.distanceTransform(scarlet, cv2.DIST_C, 3) > _MAX_RED_STROKE_RADIUS_PX]] = 0
    return narrow.take(labels)
