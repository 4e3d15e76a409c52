"""Which pixels of a thumbnail are tissue."""

from collections.abc import Callable

import numpy as np
from skimage import color, filters, morphology

from histo_assets.recipe import MaskMethod

THUMBNAIL_MPP = 16.0
MIN_PIECE_PX = 500
MIN_HOLE_PX = 50


def paper(pixels: np.ndarray) -> np.ndarray:
    signal = color.rgb2hed(pixels)[..., :2].min(axis=2)
    return _tidy(signal > filters.threshold_otsu(signal))


def default(pixels: np.ndarray) -> np.ndarray:
    return _tidy(np.ptp(pixels, axis=2) > 12)


def _tidy(tissue: np.ndarray) -> np.ndarray:
    tissue = morphology.dilation(tissue, morphology.disk(2))
    tissue[[0, -1]] = tissue[:, [0, -1]] = False
    tissue = morphology.remove_small_objects(tissue, max_size=MIN_PIECE_PX - 1)
    return morphology.remove_small_holes(tissue, max_size=MIN_HOLE_PX - 1)


SEGMENTERS: dict[MaskMethod, Callable[[np.ndarray], np.ndarray]] = {"default": default, "paper": paper}
