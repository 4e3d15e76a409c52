"""An age map from a file of tile features with coordinates, where there is no slide to show."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.age_kinds import years
from histo_assets.age_maps.maps import CORNERS, NOTE, colour_range, write_age_geojson
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.scoring import tile_ages
from histo_assets.figures.style import DIVERGING, clipped, figure
from histo_assets.tables.tile_files import open_tile_file


def write_feature_maps(
    clock: Clock, path: Path, row: pl.DataFrame, columns: np.ndarray, path_for: Callable[[str], Path]
) -> bool:
    """Whether the file has coordinates. Those in microns give GeoJSON only if `row` has the slide's `mpp`."""
    with open_tile_file(path) as file:
        if np.shape(file.coords) != (file.n_tiles, 2):
            return False
        ages = np.concatenate([tile_ages(clock, block[:, columns], row) for block in file.blocks()])
        corners, is_in_microns = np.asarray(file.coords, float), file.is_in_microns
    side = _spacing(corners)
    if scale := row.get_column("mpp", default=pl.Series([None]))[0] if is_in_microns else 1:
        write_age_geojson(corners / scale, np.full(2, side / scale), ages, path_for(".ages.geojson"))
    title = (
        f"{clipped(row['slide_id'][0], 80)}\n{years(ages.mean())} years by the {clock.card.tissue} "
        f"clock, from {len(ages):,} tiles"
    )
    _draw(corners[:, None] + CORNERS * side, ages, title, path_for(".ages.png"))
    return True


def _spacing(corners: np.ndarray) -> float:
    """Tools differ in what their stated patch size is measured in, and neighbours do not."""
    from scipy.spatial import KDTree

    return float(np.median(KDTree(corners).query(corners, k=[2], p=np.inf)[0])) if len(corners) > 1 else 1.0


def _draw(squares: np.ndarray, ages: np.ndarray, title: str, path: Path) -> None:
    from matplotlib.collections import PolyCollection

    with figure(path, 6, 5, NOTE) as drawing:
        tiles = PolyCollection(
            list(squares), array=ages, cmap=DIVERGING, clim=colour_range(ages), antialiased=False
        )
        (axes := drawing.subplots()).add_collection(tiles)
        axes.autoscale()
        axes.set(aspect="equal", facecolor="#cccccc", xticks=[], yticks=[], title=title)
        axes.invert_yaxis()
        drawing.colorbar(tiles, label="Tile age (years)", shrink=0.8, extend="both")
