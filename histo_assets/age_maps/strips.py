"""A few slides side by side, each above its age map.

Not matplotlib, which would embed each slide twice as PNG: forty tissues must fit in one page.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from histo_assets.age_kinds import years
from histo_assets.age_maps.maps import AgeMap
from histo_assets.figures.rendering import render
from histo_assets.figures.style import DIVERGING, clipped
from histo_assets.slides.thumbnail import Thumbnail

N_SLIDES, SIDE_PX = 3, 400

_WIDTH_PT, _HEIGHTS_PT = 170, (90, 140)


@dataclass(frozen=True)
class MappedSlide:
    slide_id: str
    age: float
    predicted_age: float
    thumbnail: Thumbnail
    age_map: AgeMap

    @property
    def size(self) -> np.ndarray:
        """Width and height in level-0 pixels."""
        return self.thumbnail.scale * self.thumbnail.pixels.shape[1::-1]


def as_jpeg(picture: Image.Image, side_px: int, quality: int = 75) -> bytes:
    small = picture.convert("RGB")
    small.thumbnail((side_px, side_px), Image.Resampling.LANCZOS)
    small.save(buffer := BytesIO(), "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()


def draw_age_strip(tissue: str, slides: Sequence[MappedSlide], path: Path) -> None:
    """All share one colour scale, on which white is the donor's own age."""
    from matplotlib import colormaps, colors

    spread = max(np.quantile(np.abs(slide.age_map.ages - slide.age), 0.95) for slide in slides)
    reach, shades = 5 * max(1, math.ceil(spread / 5)), colormaps[DIVERGING]
    height = round(np.clip(max(_WIDTH_PT * slide.size[1] / slide.size[0] for slide in slides), *_HEIGHTS_PT))
    panels = []
    for slide in slides:
        grid, zoom = slide.age_map.grid, min((_WIDTH_PT, height) / slide.size)
        tiles = shades(colors.Normalize(-reach, reach)(grid - slide.age), bytes=True)
        Image.fromarray(tiles).quantize(method=Image.Quantize.FASTOCTREE).save(buffer := BytesIO(), "PNG")
        panels.append(
            {
                "title": _label(slide.slide_id, 26),
                "subtitle": f"Age {years(slide.age)}, predicted {years(slide.predicted_age)} years",
                "picture": as_jpeg(Image.fromarray(slide.thumbnail.pixels), SIDE_PX),
                "size": (zoom * slide.size).round(2).tolist(),
                "grid": buffer.getvalue(),
                "grid_size": (zoom * slide.age_map.tiles.pitch * grid.shape[::-1]).round(2).tolist(),
            }
        )
    stops = [colors.to_hex(shade) for shade in shades(np.linspace(0, 1, 11))]
    values = {"panels": panels, "colours": stops, "reach": reach, "width": _WIDTH_PT, "height": height}
    path.write_bytes(render("age_strip.svg", title=_label(tissue, 80), **values))


def _label(name: str, width: int) -> str:
    """XML has no way to write a control character."""
    return clipped("".join(filter(str.isprintable, name)), width)
