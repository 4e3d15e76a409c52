"""NDPI, MIRAX and the other formats that OpenSlide reads."""

from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from histo_assets.slides.base import GLASS, Box, Level
from histo_assets.slides.refusals import check_dimensions
from histo_assets.slides.regions import CHUNK_PX, RegionSlide

_CACHE_BYTES = 128 * 2**20
_SCANNER = (
    *("openslide.vendor", "tiff.Model", "hamamatsu.NDP.S/N", "leica.device-model", "ventana.UnitNumber"),
    *("philips.DICOM_DEVICE_SERIAL_NUMBER", "mirax.NONHIERLAYER_0_SECTION.SCANNER_HARDWARE_ID"),
)


class OpenSlideSlide(RegionSlide):
    """A handle that meets one bad tile fails ever after. So no two reads share one, and it is replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cache = openslide.OpenSlideCache(_CACHE_BYTES)
        handle = self._open()
        self._idle = [handle]
        check_dimensions(*handle.dimensions)
        stated = dict(handle.properties)

        def chunk_side(level: int, side: str) -> int:
            stored = int(stated.get(f"openslide.level[{level}].tile-{side}", 0))
            return stored if CHUNK_PX // 2 <= stored <= CHUNK_PX * 4 else CHUNK_PX

        self.levels = [
            Level(width, height, handle.level_downsamples[i], chunk_side(i, "width"), chunk_side(i, "height"))
            for i, (width, height) in enumerate(handle.level_dimensions)
        ]
        if mpp := stated.get(openslide.PROPERTY_NAME_MPP_X):
            self.state_pixel_size(float(mpp), float(stated.get(openslide.PROPERTY_NAME_MPP_Y, mpp)))
        self.scanner = " ".join(stated[name] for name in _SCANNER if stated.get(name)) or None
        # `color_profile` would parse it, and fail on a broken one that may never be needed.
        self.icc_profile = handle.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")

    def _open(self) -> openslide.OpenSlide:
        handle = openslide.OpenSlide(self._path)
        handle.set_cache(self._cache)
        return handle

    def _region(self, level: int, box: Box) -> np.ndarray | None:
        downsample = self.levels[level].downsample
        origin = round(box.x * downsample), round(box.y * downsample)
        try:
            handle = self._idle_or_new()
            region = handle.read_region(origin, level, (box.width, box.height))
        except openslide.OpenSlideError:
            return None
        self._idle.append(handle)
        glass = Image.new("RGB", region.size, (GLASS,) * 3)
        glass.paste(region, mask=region)
        return np.asarray(glass)

    def _idle_or_new(self) -> openslide.OpenSlide:
        try:
            return self._idle.pop()
        except IndexError:
            return self._open()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
