"""The HDF5 file of one slide's per-tile features and their mean."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from histo_assets.errors import HistoError, first_few
from histo_assets.recipe import Recipe
from histo_assets.slides.tiles import Tiles
from histo_assets.store.features import SlideFeatures, details_table
from histo_assets.store.formats import check_version, format_stamp


@dataclass(frozen=True)
class SlideEmbedding:
    mean: np.ndarray
    recipe: Recipe
    details: dict[str, Any]


class TileFeatureWriter:
    """`features` and `coords` row for row, as CLAM-style readers expect."""

    def __init__(self, path: Path, tiles: Tiles, recipe: Recipe, precision: str) -> None:
        # With no cache of chunks, a full disk fails the write itself and not a later clean-up.
        self._file = h5py.File(path, "w", rdcc_nbytes=0)
        self._rows = 0
        width = recipe.encoder.n_features * len(recipe.tiling.widths)
        # Half-precision arithmetic leaves nothing for float32 to keep, and GTEx has 480 million tiles.
        dtype = np.float32 if precision == "fp32" else np.float16
        n = len(tiles)
        self._features = self._file.create_dataset("features", (n, width), dtype, chunks=(min(n, 16), width))
        self._coords = self._file.create_dataset("coords", (n, 2), np.int64, chunks=True)
        self._coords.attrs.update(patch_size=tiles.width, patch_level=0)

    def append(self, coords: np.ndarray, features: np.ndarray) -> None:
        if np.abs(features).max() > np.finfo(self._features.dtype).max:
            raise HistoError("These features are too large to store in half precision; use precision fp32.")
        rows = slice(self._rows, self._rows + len(coords))
        self._coords[rows] = coords
        self._features[rows] = features.astype(self._features.dtype)
        self._rows = rows.stop

    def finish(self, embedding: SlideEmbedding) -> None:
        self._features.resize(self._rows, axis=0)
        self._coords.resize(self._rows, axis=0)
        self._file["mean"] = embedding.mean
        self._file.attrs.update(
            format_stamp("tile_features"),
            recipe=embedding.recipe.model_dump_json(),
            facts=json.dumps(embedding.details),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def read_embedding(path: Path) -> SlideEmbedding:
    with h5py.File(path, locking=False) as file:
        check_version("tile_features", file.attrs["format_version"], path)
        recipe = Recipe.model_validate_json(file.attrs["recipe"])
        return SlideEmbedding(file["mean"][:], recipe, json.loads(file.attrs["facts"]))


def stack_embeddings(embeddings: dict[str, SlideEmbedding]) -> SlideFeatures:
    recipe = next(iter(embeddings.values())).recipe
    if odd := [slide_id for slide_id, embedding in embeddings.items() if embedding.recipe != recipe]:
        differences = "; ".join(embeddings[odd[0]].recipe.differences(recipe))
        raise HistoError(
            f"The features of {first_few(odd)} were made another way than the rest ({differences}). "
            "Delete their feature files to have them made again."
        )
    obs = details_table({slide_id: e.details for slide_id, e in embeddings.items()})
    return SlideFeatures(obs, np.stack([e.mean for e in embeddings.values()]), recipe.feature_names, recipe)
