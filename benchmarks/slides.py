"""Synthetic pyramidal slides with the layout, tissue share and compression of scanned ones."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from benchmarks.measuring import WORK
from histo_assets.demo.painting import TISSUES, paint_tissue
from histo_assets.slides.writing import write_svs
from histo_assets.store.atomic import atomic

_TISSUE_SHARE = 0.5
_PATCH_PX = 2500
"""Not a multiple of a tile or a chunk, so that no two of them are alike."""


@dataclass(frozen=True)
class Scan:
    n_tiles: int
    """Roughly."""
    magnification: Literal[20, 40] = 20
    codec: Literal["jpeg", "jpeg2000"] = "jpeg"

    def __str__(self) -> str:
        return f"{self.magnification}x {'JPEG' if self.codec == 'jpeg' else 'JPEG 2000'}"

    @property
    def path(self) -> Path:
        """Drawn on first use, then kept."""
        path = WORK / "slides" / f"{self.n_tiles}-{self.magnification}x-{self.codec}.svs"
        if not path.exists():
            with atomic(path) as draft:
                self._write(draft)
        return path

    def _write(self, path: Path) -> None:
        zoom = self.magnification // 20
        side = round(224 * (self.n_tiles / _TISSUE_SHARE) ** 0.5) * zoom
        tissue, glass = _patches(zoom)
        angles = np.linspace(0, 2 * np.pi, 360)
        radius = 0.39 + 0.04 * np.sin(3 * angles) + 0.025 * np.sin(7 * angles + 1)
        outline = side * (0.5 + radius[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))

        def paint(top: int, height: int) -> np.ndarray:
            rows, copies = np.arange(top, top + height) % len(tissue), (1, side // len(tissue) + 1, 1)
            stained, band = (np.tile(patch[rows], copies)[:, :side].copy() for patch in (tissue, glass))
            inside = cv2.fillPoly(
                np.zeros((height, side), np.uint8), [(outline - (0, top)).astype(np.int32)], (1,)
            )
            return cv2.copyTo(stained, inside, band)

        write_svs(path, paint, (side, side), 0.4942 / zoom, codec=self.codec, chunk=240 if zoom == 1 else 256)


@cache
def _patches(zoom: int) -> list[np.ndarray]:
    rng, side = np.random.default_rng(0), _PATCH_PX * zoom
    tissue = cv2.resize(paint_tissue(TISSUES["Liver"], 50, _PATCH_PX, rng), (side, side))
    # Scanned pixels have fine texture, and decoding time follows it.
    texture = cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), 0.7)[..., None]
    return [
        (base + depth * texture).clip(0, 255).astype(np.uint8)
        for base, depth in ((tissue, 22), (np.full(3, 243), 2))
    ]
