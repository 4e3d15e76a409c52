"""NDPI, MIRAX and the other formats that OpenSlide reads."""

from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.base import GLASS, Box, Level, Slide

_CHUNK = 256


class OpenSlideSlide(Slide):
    def __init__(self, path: Path) -> None:
        self._slide = openslide.OpenSlide(path)
        self.levels = [
            Level(width, height, downsample, _CHUNK, _CHUNK)
            for (width, height), downsample in zip(
                self._slide.level_dimensions, self._slide.level_downsamples, strict=True
            )
        ]
        mpp = self._slide.properties.get(openslide.PROPERTY_NAME_MPP_X)
        self.mpp = float(mpp) if mpp else None

    def read(self, level: int, box: Box, wanted: np.ndarray | None = None) -> tuple[np.ndarray, list[Box]]:
        downsample = self.levels[level].downsample
        origin = round(box.x * downsample), round(box.y * downsample)
        try:
            region = self._slide.read_region(origin, level, (box.width, box.height))
        except openslide.OpenSlideError as error:
            raise SlideError(SlideStatus.CORRUPT, str(error)) from error
        glass = Image.new("RGB", region.size, (GLASS,) * 3)
        glass.paste(region, mask=region)
        return np.asarray(glass), []

    def close(self) -> None:
        self._slide.close()
