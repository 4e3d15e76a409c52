"""A picture of a slide with its mask and tiles."""

from pathlib import Path

import cv2
import numpy as np

from histo_assets.slides.mask import Mask
from histo_assets.slides.plane import resize
from histo_assets.slides.thumbnail import Thumbnail
from histo_assets.slides.tiles import Tiles

_MIN_SIDE, _MAX_SIDE = 800, 2000
# From the Okabe-Ito palette, which colour-blind readers tell apart.
_OUTLINE, _HOLE, _TILE = (0, 114, 178), (230, 159, 0), (60, 60, 60)


def write_overlay(thumbnail: Thumbnail, mask: Mask, tiles: Tiles, path: Path) -> None:
    side = int(np.clip(max(thumbnail.pixels.shape[:2]), _MIN_SIDE, _MAX_SIDE))
    picture = cv2.cvtColor(overlay(thumbnail, mask, side, tiles), cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())


def overlay(thumbnail: Thumbnail, mask: Mask, side: int, tiles: Tiles | None = None) -> np.ndarray:
    height, width = thumbnail.pixels.shape[:2]
    zoom = side / max(height, width)
    picture = resize(thumbnail.pixels, max(1, round(width * zoom)), max(1, round(height * zoom))).copy()

    def in_picture(points: np.ndarray) -> np.ndarray:
        return np.rint(np.asarray(points) * zoom / thumbnail.scale).astype(np.int32)

    if tiles:
        squares = (tiles.cells[:, None] + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])) * tiles.pitch
        gridded = cv2.polylines(picture.copy(), list(in_picture(squares)), isClosed=True, color=_TILE)
        cv2.addWeighted(picture, 0.65, gridded, 0.35, 0, dst=picture)
    for piece in mask.pieces:
        for rings, colour in (([piece.exterior], _OUTLINE), (piece.interiors, _HOLE)):
            lines = [in_picture(ring.coords) for ring in rings]
            cv2.polylines(picture, lines, isClosed=True, color=colour, thickness=2)
    return picture
