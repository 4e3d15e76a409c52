"""Operations on binary uint8 pictures."""

import cv2
import numpy as np


def disk(radius: int) -> np.ndarray:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (x * x + y * y <= radius * (radius + 1)).astype(np.uint8)


def without_small(binary: np.ndarray, min_px: int) -> np.ndarray:
    """Remove 4-connected objects of fewer pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(binary, connectivity=4)
    kept = (stats[:, cv2.CC_STAT_AREA] >= min_px).astype(np.uint8)
    kept[0] = 0
    return kept.take(labels.view(np.int32))
