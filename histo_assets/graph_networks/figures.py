"""A graph network's attention over slides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from histo_assets.figures.style import SEQUENTIAL, clipped, figure
from histo_assets.slides.plane import resize
from histo_assets.slides.thumbnail import Thumbnail

_SIDE_PX, _COLUMNS = 500, 2


@dataclass(frozen=True)
class AttentionMap:
    slide_id: str
    picture: np.ndarray
    size: np.ndarray
    """The picture's width and height in grid steps."""
    grid: np.ndarray
    """Attention as a multiple of an even share; NaN where there is no tile."""

    @classmethod
    def of(cls, thumbnail: Thumbnail, tiles: pl.DataFrame, pitch: np.ndarray) -> Self:
        pixels = np.array(thumbnail.pixels.shape[1::-1])
        picture = resize(
            thumbnail.pixels, *(pixels * min(1, _SIDE_PX / pixels.max())).clip(1).astype(int).tolist()
        )
        columns, rows = np.rint(tiles.select("x", "y").to_numpy() / pitch).astype(int).T
        grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        grid[rows, columns] = tiles["attention"].to_numpy() * len(tiles)
        return cls(tiles["slide_id"][0], picture, pixels * thumbnail.scale / pitch, grid)


def draw_attention(organ: str, maps: list[AttentionMap], path: Path) -> None:
    """Each slide plain, and then under its attention."""
    n_columns, n_rows = min(_COLUMNS, len(maps)), -(-len(maps) // _COLUMNS)
    top = max(2.0, float(np.nanquantile(np.concatenate([tile_map.grid.ravel() for tile_map in maps]), 0.99)))
    with figure(path, 1 + 3.2 * n_columns, 0.5 + 1.7 * n_rows) as drawing:
        panels = drawing.subplots(n_rows, 2 * n_columns, squeeze=False)
        for axes in panels.flat:
            axes.set_axis_off()
        for tile_map, (plain, marked) in zip(maps, panels.reshape(-1, 2), strict=False):
            (width, height), (rows, columns) = tile_map.size, tile_map.grid.shape
            for axes in (plain, marked):
                axes.imshow(tile_map.picture, extent=(0, width, height, 0))
            image = marked.imshow(
                tile_map.grid,
                SEQUENTIAL,
                vmin=0,
                vmax=top,
                alpha=0.75,
                extent=(0, columns, rows, 0),
                interpolation="none",
            )
            marked.set(xlim=(0, width), ylim=(height, 0))
            plain.set_title(clipped(tile_map.slide_id, 40), loc="left", fontsize=7)
        drawing.colorbar(
            image,
            ax=panels,
            label="Attention (1 = an even share)",
            aspect=8 * n_rows + 4,
            shrink=0.8,
            extend="max",
        )
        drawing.suptitle(f"{organ}: held-out slides")
