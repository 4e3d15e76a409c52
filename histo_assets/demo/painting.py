"""Synthetic H&E: with age, nuclei thin out and fibrosis spreads."""

from dataclasses import dataclass

import cv2
import numpy as np

MPP = 0.5

_GLASS, _NUCLEUS, _COLLAGEN = (243, 243, 245), (72, 42, 128), (238, 150, 182)


@dataclass(frozen=True)
class Look:
    cytoplasm: tuple[int, int, int]
    nuclei_per_mm2: float
    nucleus_px: tuple[int, int]
    air_spaces_per_mm2: float


TISSUES = {
    "Liver": Look((205, 118, 168), nuclei_per_mm2=4200, nucleus_px=(7, 6), air_spaces_per_mm2=0),
    "Lung": Look((214, 140, 186), nuclei_per_mm2=5200, nucleus_px=(6, 4), air_spaces_per_mm2=160),
    "Muscle - Skeletal": Look((212, 96, 140), nuclei_per_mm2=2400, nucleus_px=(11, 3), air_spaces_per_mm2=0),
}


def paint_slide(look: Look, apparent_age: float, side: int, rng: np.random.Generator) -> np.ndarray:
    """One rounded section of tissue on glass."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    radius = 0.4 + 0.015 * np.sin(np.outer(angles, (2, 3, 5)) + rng.uniform(0, 2 * np.pi, 3)).sum(axis=1)
    outline = side * (0.5 + radius[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    inside = cv2.fillPoly(np.zeros((side, side), np.uint8), [outline.astype(np.int32)], (1,))
    picture = np.full((side, side, 3), _GLASS, np.uint8)
    return cv2.copyTo(paint_tissue(look, apparent_age, side, rng), inside, picture)


def paint_tissue(look: Look, apparent_age: float, side: int, rng: np.random.Generator) -> np.ndarray:
    area_mm2 = (side * MPP / 1000) ** 2
    ageing = np.clip((apparent_age - 5) / 80, 0, 1)
    picture = np.full((side, side, 3), look.cytoplasm, np.uint8)

    def places(per_mm2: float) -> list[list[int]]:
        return rng.integers(0, side, (rng.poisson(per_mm2 * area_mm2), 2)).tolist()

    for start in places(1500 * ageing):
        heading = rng.uniform(0, np.pi) + np.cumsum(rng.normal(0, 0.3, 8))
        fibre = start + np.cumsum(14 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
        cv2.polylines(picture, [fibre.astype(np.int32)], isClosed=False, color=_COLLAGEN, thickness=5)
    for centre in places(look.nuclei_per_mm2 * (1.15 - 0.8 * ageing)):
        shade = (np.array(_NUCLEUS) + rng.normal(0, 12)).tolist()
        cv2.ellipse(picture, centre, look.nucleus_px, rng.uniform(0, 180), 0, 360, shade, -1)
    for centre in places(look.air_spaces_per_mm2):
        cv2.ellipse(
            picture, centre, rng.integers(20, 45, 2).tolist(), rng.uniform(0, 180), 0, 360, _GLASS, -1
        )

    grain = cv2.resize(rng.normal(0, 7, (side // 4, side // 4)).astype(np.float32), (side, side))
    stain_batch = rng.normal(1, 0.015, 3).astype(np.float32)
    return (
        (cv2.GaussianBlur(picture, (0, 0), 1.0) * stain_batch + grain[..., None])
        .clip(0, 255)
        .astype(np.uint8)
    )
