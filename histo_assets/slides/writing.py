"""Write slides in Aperio's and Zeiss's layouts, for the demo, tests and benchmarks."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import tifffile

from histo_assets.slides.base import GLASS, SYNTHETIC_HEADER
from histo_assets.slides.plane import resize

Painter = Callable[[int, int], np.ndarray]
"""Given a top row and a height, returns that full-width band of RGB pixels."""

_CODECS: dict[str, dict] = {
    "jpeg": {"compression": "jpeg", "compressionargs": {"level": 80}},
    "jpeg2000": {
        "compression": 33005,
        "compressionargs": {"level": 36, "codecformat": "j2k", "reversible": False},
    },
    "lossless": {"compression": "zlib"},
}


def write_svs(
    path: Path,
    paint: Painter,
    size: tuple[int, int],
    mpp: float | None,
    *,
    codec: Literal["jpeg", "jpeg2000", "lossless"] = "jpeg",
    chunk: int = 240,
    downsamples: tuple[int, ...] = (4, 16),
) -> None:
    """Level 0 is painted band by band and never held whole."""
    width, height = size
    smaller = [np.full((height // k, width // k, 3), GLASS, np.uint8) for k in downsamples]

    def chunks() -> Iterator[np.ndarray]:
        for top in range(0, height, chunk):
            band = paint(top, min(chunk, height - top))
            for k, level in zip(downsamples, smaller, strict=True):
                if rows := len(band) // k:
                    whole_pixels = band[: rows * k, : width // k * k]
                    level[top // k : top // k + rows] = resize(whole_pixels, width // k, rows)
            yield from (np.ascontiguousarray(band[:, left : left + chunk]) for left in range(0, width, chunk))

    description = f"{SYNTHETIC_HEADER}\r\n{width}x{height} ({chunk}x{chunk})"
    description += f"|MPP = {mpp}" if mpp else ""
    shared: dict = {"photometric": "rgb", "description": description, "metadata": None}
    tiled: dict = shared | _CODECS[codec] | {"tile": (chunk, chunk)}
    with tifffile.TiffWriter(path, bigtiff=width * height > 4e9) as file:
        file.write(chunks(), shape=(height, width, 3), dtype=np.uint8, **tiled)
        preview = smaller[-1] if smaller else paint(0, min(chunk, height))[:, :chunk]
        file.write(resize(preview, 64, min(256, max(1, 64 * height // width))), **shared)
        for level in smaller:
            file.write(level, **tiled)


def write_picture_as_svs(path: Path, picture: np.ndarray, mpp: float | None, **options: object) -> None:
    height, width = picture.shape[:2]
    write_svs(path, lambda top, rows: picture[top : top + rows], (width, height), mpp, **options)  # type: ignore[arg-type]


def write_czi(
    path: Path,
    picture: np.ndarray,
    mpp: float | None,
    *,
    origin: tuple[int, int] = (0, 0),
    chunk: int = 1024,
) -> None:
    """A lossless mosaic of one scene. pylibCZIrw writes no pyramid."""
    from pylibCZIrw import czi

    with czi.create_czi(str(path), exist_ok=True, compression_options="zstd1:ExplicitLevel=1") as file:
        for top in range(0, picture.shape[0], chunk):
            for left in range(0, picture.shape[1], chunk):
                bgr = picture[top : top + chunk, left : left + chunk, ::-1]
                file.write(bgr, location=(origin[0] + left, origin[1] + top))
        metres = (mpp or 0) * 1e-6
        file.write_metadata(scale_x=metres, scale_y=metres)
