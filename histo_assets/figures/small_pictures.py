"""Pictures of a few kB, of which Dagster's event log can hold one for every slide."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

SIDE_PX = 480


def small_copy(picture: Path | np.ndarray) -> bytes:
    """As WebP."""
    with Image.open(picture) if isinstance(picture, Path) else Image.fromarray(picture) as image:
        image.thumbnail((SIDE_PX, SIDE_PX))
        image.convert("RGB").save(buffer := io.BytesIO(), "WEBP", quality=50, method=0)
    return buffer.getvalue()
