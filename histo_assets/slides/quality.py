"""How well a tile is focused. Blur is reported, and never drops a tile."""

import numpy as np

BLURRED_BELOW = 0.2
"""At 0.5 um/px, sharp H&E tiles score above 0.27, and 0.2 is a Gaussian blur of about 0.7 um."""

_LINE_STEP = 16
_FINE_PX, _COARSE_PX = 2, 12


def sharpness(views: np.ndarray) -> np.ndarray:
    """Fine contrast as a share of coarse contrast, for each of tiles x height x width x RGB.

    Being a ratio, it is as high for pale fat as for dense tissue. A tile with no contrast scores 1.
    """
    green = views[..., 1]
    fine, coarse = np.zeros((2, len(views)))
    for lines in (green[:, _LINE_STEP // 2 :: _LINE_STEP], green[..., _LINE_STEP // 2 :: _LINE_STEP].mT):
        values = lines.astype(np.float32, order="C")
        fine += _curvature(values, _FINE_PX)
        coarse += _curvature(values, _COARSE_PX)
    return np.sqrt((fine + 1) / (coarse + 1)).astype(np.float32)


def _curvature(lines: np.ndarray, reach: int) -> np.ndarray:
    bend = lines[..., : -2 * reach] + lines[..., 2 * reach :] - 2 * lines[..., reach:-reach]
    return np.einsum("tij,tij->t", bend, bend)
