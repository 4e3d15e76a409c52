"""The set of files that each command writes, and how one without its record is known by content."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from histo_assets.clocks.batches import BATCH_METRICS
from histo_assets.clocks.clock import clock_files, load_clock
from histo_assets.clocks.fitting import METRICS_SCHEMA
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.errors import HistoError
from histo_assets.store.features import UNS_KEY
from histo_assets.store.formats import format_stamp
from histo_assets.store.outputs import OutputSet, record_in

UNUSED_SCHEMA = pl.Schema({"slide_id": pl.String, "reason": pl.String})
FIT_TABLES = {"metrics.csv": METRICS_SCHEMA, "age_gaps.csv": AGE_GAPS_SCHEMA, "unused.csv": UNUSED_SCHEMA}
TILE_ENDINGS = (".tiles.parquet", ".overlay.png")
MAP_ENDINGS = (".ages.geojson", ".ages.png")

_NEW_COLUMNS = (
    *("verdict", "verdict_reason", "n_batches", *BATCH_METRICS, "expected_age", "batch", "in_training"),
    *("gap_adj", "gap_percentile", "clock_verdict"),
)
"""Outputs of version 0.1.0 lack these, but for `gap_adj` beside `fold`."""
_SIGNS_OF_ANOTHER_FILE = (OSError, ValueError, LookupError, TypeError, HistoError, pl.exceptions.PolarsError)


def fit_outputs(folder: Path, inputs: Sequence[Path]) -> OutputSet:
    def recognise() -> Iterator[str]:
        if not _has_header(folder / "metrics.csv", METRICS_SCHEMA):
            return
        yield from (name for name, schema in FIT_TABLES.items() if _has_header(folder / name, schema))
        with (folder / "metrics.csv").open(encoding="utf-8", errors="replace", newline="") as file:
            tissues = [row["tissue"] for row in csv.DictReader(file)]
        yield from (name for name in clock_files(tissues).values() if _passes(load_clock, folder / name))

    return OutputSet(folder, record_in(folder, "fit"), recognise, inputs, is_private=True)


def table_output(
    path: Path, headers: Iterable[Iterable[str]], inputs: Sequence[Path], *, is_private: bool
) -> OutputSet:
    """One CSV file, which has one of these headers."""
    return _one_file(
        path, lambda _: any(_has_header(path, header) for header in headers), inputs, is_private=is_private
    )


def tables_and_figures(
    folder: Path,
    label: str,
    tables: dict[str, pl.Schema],
    figures: Sequence[str],
    inputs: Sequence[Path],
) -> OutputSet:
    """Private, since they may hold or draw ages."""

    def recognise() -> list[str]:
        found = [name for name, schema in tables.items() if _has_header(folder / name, schema)]
        return found + [name for name in figures if found and _passes(_is_our_figure, folder / name)]

    return OutputSet(folder, record_in(folder, label), recognise, inputs, is_private=True)


def features_output(path: Path, inputs: Sequence[Path]) -> OutputSet:
    return _one_file(path, _is_our_h5ad, inputs)


def tile_features_output(folder: Path, slide_id: str) -> OutputSet:
    return _one_file(folder / f"{slide_id}.h5", _is_our_tile_features, ())


def tile_outputs(folder: Path, slide_id: str) -> OutputSet:
    return _file_and_picture(folder, slide_id, TILE_ENDINGS, _is_our_tile_table)


def map_outputs(folder: Path, slide_id: str) -> OutputSet:
    return _file_and_picture(folder, slide_id, MAP_ENDINGS, _is_our_age_map)


def _one_file(
    path: Path, is_ours: Callable[[Path], object], inputs: Sequence[Path], *, is_private: bool = False
) -> OutputSet:
    def recognise() -> list[str]:
        return [path.name] if _passes(is_ours, path) else []

    return OutputSet(path.parent, record_in(path.parent, path.name), recognise, inputs, is_private)


def _file_and_picture(
    folder: Path, slide_id: str, endings: tuple[str, str], is_ours: Callable[[Path], object]
) -> OutputSet:
    """A PNG bears no mark of ours, so it goes by the file beside it."""
    file, picture = (slide_id + ending for ending in endings)

    def recognise() -> list[str]:
        if not _passes(is_ours, folder / file):
            return []
        return [file, picture] if _passes(_is_png, folder / picture) else [file]

    return OutputSet(folder, record_in(folder, slide_id + Path(endings[0]).stem), recognise)


def _passes(test: Callable[[Path], object], path: Path) -> bool:
    with suppress(*_SIGNS_OF_ANOTHER_FILE):
        return path.is_file() and bool(test(path))
    return False


def _start(path: Path, n_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(n_bytes)


def _has_header(path: Path, columns: Iterable[str]) -> bool:
    now = list(columns)
    first = [name for name in now if name not in _NEW_COLUMNS or (name == "gap_adj" and "fold" in now)]
    headers = (f"{','.join(names)}\n".encode() for names in (now, first))
    return _passes(lambda _: any(_start(path, len(header)) == header for header in headers), path)


def _is_png(path: Path) -> bool:
    return _start(path, 4) == b"\x89PNG"


def _is_our_figure(path: Path) -> bool:
    return b"Matplotlib" in (start := _start(path, 2000)) and b"<dc:date>" not in start


def _is_our_tile_table(path: Path) -> bool:
    with path.open("rb") as file:
        return pl.read_parquet_schema(file) == dict.fromkeys(("x", "y", "width"), pl.Int64)


def _is_our_age_map(path: Path) -> bool:
    tiles = json.loads(path.read_bytes())["features"]
    return bool(tiles) and all(set(tile["properties"]["measurements"]) == {"age_years"} for tile in tiles)


def _is_our_tile_features(path: Path) -> bool:
    import h5py

    with h5py.File(path, locking=False) as file:
        is_stamped = file.attrs["format"] == format_stamp("tile_features")["format"]
        return is_stamped and set(file) == {"features", "coords", "mean"}


def _is_our_h5ad(path: Path) -> bool:
    """With nothing that a notebook has added."""
    import h5py

    columns = "slide_id n_tiles n_dropped_tiles blurred_share device precision max_tiles sampling_seed"
    columns += " scanner slide_mpp stain_depth stain_hue grain_px is_synthetic"
    with h5py.File(path, locking=False) as file:
        is_plain = not any(len(file.get(name, ())) for name in ("obsm", "obsp", "varm", "varp", "layers"))
        return (
            is_plain
            and set(file["uns"]) == {UNS_KEY, "failures"}
            and set(file["obs"]) <= set(columns.split())
        )
