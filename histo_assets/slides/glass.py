"""What the background of a thumbnail looks like."""

import cv2
import numpy as np

from histo_assets.slides.base import GLASS

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SAMPLES = 50_000


def glass_colour(pixels: np.ndarray) -> np.ndarray:
    """The median of the smooth, light and barely coloured areas; with none, the light is taken as neutral."""
    roughness = cv2.morphologyEx(cv2.extractChannel(pixels, 1), cv2.MORPH_GRADIENT, _NEIGHBOURS)
    sample = _sample(pixels)
    red, green, blue = sample
    darkest, lightest = sample.min(axis=0), sample.max(axis=0)
    clear = (_sample(roughness[..., None])[0] <= 4) & (darkest > 150) & (lightest - darkest <= 40)
    clear &= red + blue - 2 * green <= 24
    # White is what scanners store where they did not scan, so any other glass comes first.
    for glass in (clear & (darkest < GLASS - 1), clear):
        if glass.mean() > 0.01:
            return np.median(sample[:, glass], axis=1)
    return np.full(3, max(200.0, np.percentile(darkest, 99)))


def is_dark_field(pixels: np.ndarray) -> bool:
    """Much is dark and next to nothing is light, leaving aside the pure white or black of unscanned areas."""
    sample = _sample(pixels)
    darkest, lightest = sample.min(axis=0), sample.max(axis=0)
    if (lightest < 60).mean() < 0.05:
        return False
    unscanned = cv2.dilate(cv2.inRange(pixels, (GLASS,) * 3, (GLASS,) * 3), _NEIGHBOURS)
    scanned = _sample(unscanned[..., None])[0] == 0
    lit = scanned & (lightest > 3)
    return bool(
        (lightest[scanned] < 60).sum() > 0.3 * scanned.sum() and (darkest[lit] > 100).sum() <= 0.1 * lit.sum()
    )


def _sample(pixels: np.ndarray) -> np.ndarray:
    """Channels x pixels, from a regular grid."""
    step = max(1, round((pixels.shape[0] * pixels.shape[1] / _SAMPLES) ** 0.5))
    return pixels[::step, ::step].reshape(-1, pixels.shape[2]).T.astype(np.int16, order="C")
