"""From an open slide to its tiles, for work that stores no stage on the way."""

from dataclasses import dataclass

from histo_assets.recipe import Tiling
from histo_assets.slides.base import Slide
from histo_assets.slides.mask import Mask, find_tissue
from histo_assets.slides.thumbnail import Thumbnail, read_thumbnail
from histo_assets.slides.tiles import Tiles, place_tiles


@dataclass(frozen=True)
class Layout:
    thumbnail: Thumbnail
    mask: Mask
    tiles: Tiles


def lay_out(slide: Slide, tiling: Tiling) -> Layout:
    thumbnail = read_thumbnail(slide)
    mask = find_tissue(slide, thumbnail, tiling.mask)
    return Layout(thumbnail, mask, place_tiles(slide, mask, tiling))
