"""A slide's tile ages: as a picture, and as GeoJSON for QuPath."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import polars as pl

from histo_assets.age_kinds import years
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.scoring import tile_ages
from histo_assets.figures.style import DIVERGING, clipped, figure
from histo_assets.slides.thumbnail import Thumbnail
from histo_assets.slides.tiles import Tiles

N_EXAMPLES = 6

_ROWS_AT_ONCE = 1024
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
NOTE = "The slide's age is the mean of all its tiles'. One tile's is far less certain, and may be impossible."


@dataclass(frozen=True)
class AgeMap:
    tiles: Tiles
    ages: np.ndarray

    @property
    def grid(self) -> np.ndarray:
        """Rows x columns of tile ages, with NaN where there is no tile."""
        cells = self.tiles.cells
        grid = np.full(cells.max(axis=0)[::-1] + 1, np.nan)
        grid[cells[:, 1], cells[:, 0]] = self.ages
        return grid

    @property
    def colour_range(self) -> tuple[float, float]:
        return colour_range(self.ages)

    @property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The oldest- and the youngest-looking tiles, most extreme first."""
        order, n = np.argsort(self.ages), np.clip(len(self.ages) // 2, 1, N_EXAMPLES)
        return order[::-1][:n], order[:n]


def colour_range(ages: np.ndarray) -> tuple[float, float]:
    """Centred on the slide's age, and not set by a few wild tiles."""
    mean = ages.mean()
    reach = max(abs(mean) / 50, np.quantile(np.abs(ages - mean), 0.98), 1e-6)
    return mean - reach, mean + reach


def read_age_map(clock: Clock, tile_file: Path, tiles: Tiles, row: pl.DataFrame) -> AgeMap:
    """Of those of `tiles` whose features the file holds. `row` is the slide's metadata."""
    with h5py.File(tile_file, locking=False) as file:
        features, cells = file["features"], np.rint(file["coords"][:] / tiles.pitch).astype(np.int64)
        ages = [
            tile_ages(clock, features[start : start + _ROWS_AT_ONCE], row)
            for start in range(0, len(cells), _ROWS_AT_ONCE)
        ]
    return AgeMap(replace(tiles, cells=cells), np.concatenate(ages))


def write_age_geojson(corners: np.ndarray, sides: np.ndarray, ages: np.ndarray, path: Path) -> None:
    """Tiles in level-0 pixels, each with its age as a measurement and as a colour."""
    from matplotlib import colormaps, colors

    squares = np.rint(corners[:, None] + CORNERS * sides).astype(int).tolist()
    shades = colormaps[DIVERGING](colors.Normalize(*colour_range(ages))(ages), bytes=True)[:, :3]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [square]},
            "properties": {"objectType": "tile", "color": shade, "measurements": {"age_years": age}},
        }
        for square, shade, age in zip(squares, shades.tolist(), ages.round(3).tolist(), strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def draw_age_map(
    age_map: AgeMap, thumbnail: Thumbnail, pictures: dict[int, np.ndarray], title: Sequence[str], path: Path
) -> None:
    """`pictures` has the pixels of the map's extremes."""
    grid = age_map.grid
    slide_width, slide_height = thumbnail.pixels.shape[1::-1] * thumbnail.scale
    grid_width, grid_height = grid.shape[::-1] * age_map.tiles.pitch
    with figure(path, 8, 7, NOTE) as drawing:
        drawing.suptitle("\n".join(clipped(line, 100) for line in title))
        top, *rows = drawing.subfigures(3, 1, squeeze=False, height_ratios=(2.5, 1, 1))[:, 0]
        plain, mapped = top.subplots(1, 2)
        for axes, alpha in ((plain, 1), (mapped, 0.35)):
            axes.imshow(
                thumbnail.pixels,
                extent=(0, slide_width, slide_height, 0),
                alpha=alpha,
                interpolation="hanning",
            )
        low, high = age_map.colour_range
        extent = (0, grid_width, grid_height, 0)
        image = mapped.imshow(grid, DIVERGING, vmin=low, vmax=high, extent=extent, interpolation="nearest")
        top.colorbar(image, ax=mapped, label="Tile age (years)", shrink=0.8, extend="both")
        for axes in (plain, mapped):
            axes.set(xlim=(0, slide_width), ylim=(slide_height, 0))
            axes.set_axis_off()
        for row, label, indices in zip(rows, ("Oldest", "Youngest"), age_map.extremes, strict=True):
            row.supylabel(f"{label}-looking", fontsize=8)
            panels = row.subplots(1, N_EXAMPLES)
            for axes in panels:
                axes.set_axis_off()
            for axes, index in zip(panels, indices, strict=False):
                axes.imshow(pictures[index])
                axes.set_title(f"{years(age_map.ages[index])} years")
