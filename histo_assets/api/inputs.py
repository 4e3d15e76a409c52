"""What a caller passes, as the types that the rest works on. Objects get the checks that files get."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.store.features import SlideFeatures
from histo_assets.tables import table
from histo_assets.tables.column_names import checked_names
from histo_assets.tables.features import features_in_anndata, features_in_table, read_features
from histo_assets.tables.frames import frame_table
from histo_assets.tables.metadata import Metadata, known_keys, metadata_in_table

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

type PathLike = str | os.PathLike[str]
type Slides = PathLike | Iterable[PathLike]
type Table = PathLike | pl.DataFrame | pd.DataFrame
type Columns = Mapping[Any, str | Sequence[str]] | None
type Features = Table | AnnData


def as_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise HistoError(f"Expected a path, and got {type(given).__name__}.")
    if given == "":
        raise HistoError("The path is empty.")
    if re.match(r"(https?|s3):/", str(given)):
        raise HistoError("Only a study reads from addresses: see docs/remote.md. Give a file on disk.")
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises on "~x.svs")


def slide_inputs(given: Any) -> list[Path]:
    """One path or several, of files or folders."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str) and not is_in_memory(given)
    if not (paths := [as_path(item) for item in (given if is_many else [given])]):
        raise HistoError("The list of slides is empty.")
    return paths


def paths_among(*given: object) -> list[Path]:
    return [as_path(item).absolute() for item in given if isinstance(item, str | os.PathLike)]


def is_in_memory(given: object) -> bool:
    """A table or an AnnData. Told by shape, so that a path costs no import of pandas."""
    return len(getattr(given, "shape", ())) == 2


def as_table(given: Table, label: str, known: Collection[str]) -> table.Table:
    return frame_table(given, label) if is_in_memory(given) else table.read_table(as_path(given), known)


def as_metadata(given: Table, required: Sequence[str], columns: Columns = None) -> Metadata:
    names = checked_names(columns)
    return metadata_in_table(as_table(given, "The metadata", known_keys(names)), required, names)


def as_features(given: Any) -> SlideFeatures:
    if not is_in_memory(given):
        return read_features(as_path(given))
    if hasattr(given, "var_names"):
        return features_in_anndata(given, "The AnnData")
    return features_in_table(frame_table(given, "The feature table"))
