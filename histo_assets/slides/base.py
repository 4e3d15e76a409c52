"""What every slide reader offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

SYNTHETIC_HEADER = "Aperio Image Library (synthetic)"
GLASS = 255
"""The grey level of unscanned areas and of everything beyond the slide's edge."""


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float
    chunk_width: int
    chunk_height: int
    """A chunk is what the file decodes in one piece: a stored tile."""

    @property
    def n_chunks(self) -> int:
        return -(-self.width // self.chunk_width) * -(-self.height // self.chunk_height)


class Pyramid:
    """A slide's geometry, without its pixels."""

    levels: list[Level]
    """Finest first."""
    mpp: float | None = None
    """Microns per level-0 pixel in x, as the file states it."""
    pixel_aspect: float = 1.0
    """A pixel's height over its width."""


class Slide(Pyramid, ABC):
    """A pyramid of RGB images. `read` may be called from many threads at once."""

    icc_profile: bytes | None = None
    scanner: str | None = None
    """The make, model or serial number, as far as the header gives them."""
    is_synthetic: bool = False
    second_mpp: float | None = None
    """Where the file states its pixel size twice. Tools that shrink an image often copy its old header."""

    def state_pixel_size(self, x: float, y: float) -> None:
        """Files write zero for unknown."""
        if x:
            self.mpp, self.pixel_aspect = x, (y or x) / x

    @abstractmethod
    def read(self, level: int, box: Box, wanted: np.ndarray | None = None) -> tuple[np.ndarray, list[Box]]:
        """Return the box's uint8 RGB pixels and the chunks that would not decode, which read as glass.

        Boxes are in the level's own pixels. `box` starts on a chunk boundary inside the level and may
        reach past its far edges. `wanted` marks, rows by columns, the box's chunks that matter: the
        pixels of the others may hold anything.
        """

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
