"""A sample of a slide's tiles."""

from histo_assets.slides.tiles import Tiles


def capped(tiles: Tiles, max_tiles: int | None, seed: int) -> Tiles:
    if max_tiles is None:
        return tiles
    raise NotImplementedError
