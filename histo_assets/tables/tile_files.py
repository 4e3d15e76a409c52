"""One slide's features as TRIDENT, CLAM, STAMP, LazySlide or `histo embed --tile-features` store them."""

import json
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from histo_assets.errors import SlideError, SlideStatus, first_few, machine_fault
from histo_assets.recipe import Recipe
from histo_assets.store.formats import check_version, format_stamp

FILE_SUFFIXES = (".h5", ".hdf5", ".pt", ".npy", ".zarr")
"""Of two files of one slide the first counts, since it may have coordinates too."""

_FEATURE_NAMES = ("features", "feats")
_CELLS_AT_ONCE = 2**20
_SIGNS_OF_DAMAGE = (OSError, ValueError, LookupError, RuntimeError, EOFError, pickle.UnpicklingError)


@dataclass(frozen=True)
class TileFile:
    features: Any
    """Tiles x features, or one vector. It is read as it is sliced."""
    coords: Any = None
    """Each tile's top-left x and y."""
    is_in_microns: bool = False
    """Else `coords` are in level-0 pixels."""
    encoder: str | None = None
    recipe: Recipe | None = None
    stored_mean: np.ndarray | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def n_tiles(self) -> int | None:
        return self.features.shape[0] if len(self.features.shape) == 2 else None

    def blocks(self) -> Iterator[np.ndarray]:
        if self.n_tiles is None:
            yield _as_array(self.features[:])[None]
            return
        step = max(1, _CELLS_AT_ONCE // self.features.shape[1])
        # A chunk that two blocks share would be read twice.
        chunk = (getattr(self.features, "chunks", None) or (1,))[0]
        step = -(-step // chunk) * chunk
        yield from (_as_array(self.features[start : start + step]) for start in range(0, self.n_tiles, step))

    def mean(self) -> np.ndarray:
        if self.stored_mean is not None:
            return self.stored_mean
        with np.errstate(all="ignore"):
            total = np.sum([block.sum(axis=0) for block in self.blocks()], axis=0, dtype=np.float64)
        if not np.isfinite(total).all():
            raise SlideError(SlideStatus.CORRUPT, "some of its features are not finite numbers")
        return (total / (self.n_tiles or 1)).astype(np.float32)


def _as_array(values: Any) -> np.ndarray:
    # NumPy has no bfloat16, and half precision would overflow in a sum.
    return np.asarray(values.detach().float() if hasattr(values, "detach") else values, np.float32)


@contextmanager
def open_tile_file(path: Path) -> Iterator[TileFile]:
    """Whatever is wrong with the file, in opening or in reading, is a `SlideError`."""
    readers = {".pt": _torch, ".npy": _numpy, ".zarr": _lazyslide}
    try:
        with readers.get(path.suffix.lower(), _hdf5)(path) as file:
            shape = tuple(file.features.shape)
            if len(shape) not in (1, 2) or "float" not in str(file.features.dtype):
                raise SlideError(
                    SlideStatus.UNSUPPORTED,
                    f"it holds {shape} of {file.features.dtype}, not tiles x features",
                )
            if not all(shape):
                raise SlideError(SlideStatus.BLANK, "it has no tiles")
            yield file
    except _SIGNS_OF_DAMAGE as error:
        if machine_fault(error):
            raise
        status = SlideStatus.CORRUPT if path.exists() else SlideStatus.MISSING_FILE
        raise SlideError(status, f"{path.name} is not a whole file of plain features") from None


def _features_among(named: Any) -> Any:
    if name := next((name for name in _FEATURE_NAMES if name in named), None):
        return named[name]
    raise SlideError(
        SlideStatus.UNSUPPORTED, f"it has no `features` or `feats`, only: {first_few([*map(str, named)])}"
    )


@contextmanager
def _hdf5(path: Path) -> Iterator[TileFile]:
    import h5py

    with h5py.File(path, locking=False) as file:
        features, stated = _features_among(file), file.attrs
        if stated.get("format") == format_stamp("tile_features")["format"]:
            check_version("tile_features", stated["format_version"], path)
            recipe, details = Recipe.model_validate_json(stated["recipe"]), json.loads(stated["facts"])
            yield TileFile(
                features, file["coords"], recipe=recipe, stored_mean=file["mean"][:], details=details
            )
        else:
            encoder = features.attrs.get("encoder", stated.get("extractor"))
            features = _RowChunks.of(features, path) or features
            yield TileFile(features, file.get("coords"), stated.get("unit") == "um", encoder and str(encoder))


@dataclass(frozen=True)
class _RowChunks:
    """CLAM and TRIDENT store each row as a chunk, which HDF5 reads three times slower than this."""

    windows: np.ndarray
    """A row's bytes, starting at each byte of the file."""
    offsets: np.ndarray
    shape: tuple[int, int]
    dtype: np.dtype

    @classmethod
    def of(cls, dataset: Any, path: Path) -> Self | None:
        if (
            dataset.ndim != 2
            or dataset.chunks != (1, dataset.shape[1])
            or dataset.id.get_create_plist().get_nfilters()
        ):
            return None
        chunks: list = []
        dataset.id.chunk_iter(chunks.append)
        if dataset.file.userblock_size or [chunk.chunk_offset[0] for chunk in chunks] != list(
            range(len(dataset))
        ):
            return None
        windows = sliding_window_view(
            np.memmap(path, np.uint8, "r"), dataset.shape[1] * dataset.dtype.itemsize
        )
        return cls(
            windows, np.array([chunk.byte_offset for chunk in chunks], int), dataset.shape, dataset.dtype
        )

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.windows[self.offsets[rows]].view(self.dtype)


@contextmanager
def _torch(path: Path) -> Iterator[TileFile]:
    import torch

    stored = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    named = stored if isinstance(stored, dict) else {"features": stored}
    yield TileFile(torch.as_tensor(_features_among(named)), named.get("coords"))


@contextmanager
def _numpy(path: Path) -> Iterator[TileFile]:
    yield TileFile(np.lib.format.open_memmap(path, mode="r"))


@contextmanager
def _lazyslide(path: Path) -> Iterator[TileFile]:
    import pyarrow.parquet
    import shapely
    import zarr

    tables = sorted(table.name for table in path.glob("tables/*_tiles"))
    if len(tables) != 1:
        held = (
            f"it has features of several models, {first_few(tables)}; keep one"
            if tables
            else "it has no tile features"
        )
        raise SlideError(SlideStatus.UNSUPPORTED, held)
    table = path / "tables" / tables[0]
    tiles = pyarrow.parquet.read_table(
        path / "shapes" / "tiles" / "shapes.parquet", columns=["tile_id", "geometry"]
    )
    corners = shapely.bounds(shapely.from_wkb(tiles["geometry"].to_pylist()))[:, :2]
    place = {tile: at for at, tile in enumerate(tiles["tile_id"].to_pylist())}
    order = [
        place[tile] for tile in np.asarray(zarr.open_array(table / "obs" / "tile_id", mode="r")).tolist()
    ]
    yield TileFile(
        zarr.open_array(table / "X", mode="r"), corners[order], encoder=tables[0].removesuffix("_tiles")
    )
