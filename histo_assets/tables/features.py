"""Slide features made here or elsewhere: h5ad, Parquet, delimited text or a workbook."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.store.features import SlideFeatures, from_anndata, read_anndata
from histo_assets.tables.feature_folders import is_tile_file, read_feature_folder
from histo_assets.tables.frames import pandas_column
from histo_assets.tables.metadata import KNOWN_KEYS, RANKED_KEYS, read_slide_ids, slide_id_meaning
from histo_assets.tables.spelling import header_key
from histo_assets.tables.table import Table, read_table
from histo_assets.tables.text_files import read_bytes

if TYPE_CHECKING:
    from anndata import AnnData

FEATURE_SUFFIXES = (".h5ad", ".parquet", ".pq", ".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls")

_ID_RANKS = [*RANKED_KEYS["slide_id"], *RANKED_KEYS["path"], ["id"], ["name"]]
_VAGUE_KEYS = ("sample", "id", "name")
_INDEX_KEY = re.compile(r"|unnamed\d+|index|indexlevel\d+|level\d+|row|rownames?|rownumber")
_BOOKKEEPING_KEY = re.compile(
    r"(n|num|numberof)(tiles|patches)|(tile|patch)count|tiles|(cv)?fold\d*|split|set|batch|site|cent(er|re)|scanner"
    r"|label|target|class|group|magnification|objectivepower|gap(adj)?|bmi|race|ethnicity|years?|date|no|nr"
    r"|ischa?emi[ac]time.*|pmi|rin|smrin"
)
_METADATA_WORD = re.compile(
    r"ages?\d*|sex|gender|male|female|donor|subject|patient|participant|id|mpp|birth|born|dob|yob|hardy|cohort"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")
_NOT_FINITE = "a feature must be a finite number. Correct the cell or delete the row."


def read_features(path: Path) -> SlideFeatures:
    if path.is_dir() or (is_tile_file(path) and not _is_anndata(path)):
        return read_feature_folder(path)
    if read_bytes(path, 4) == b"\x89HDF" or path.suffix.lower() == ".h5ad":
        return _from_h5ad(path)
    return features_in_table(read_table(path, KNOWN_KEYS.union(*_ID_RANKS)))


def _is_anndata(path: Path) -> bool:
    """Some name such a file .h5."""
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with suppress(OSError), h5py.File(path, locking=False) as file:
        return "obs" in file
    return False


def features_in_table(table: Table) -> SlideFeatures:
    """Numeric columns are features, unless they describe the donor or the run. The rest go to `obs`."""
    table = _spread_vectors(table)
    id_column = _id_column(table)
    obs = {"slide_id": read_slide_ids(table, id_column)}
    features: list[pl.Series] = []
    for column, header in enumerate(table.headers):
        if column == id_column:
            continue
        numbers = None if _is_metadata(header) else _numeric(table, column)
        if numbers is not None and not (column < max(id_column, 1) and _counts_rows(numbers)):
            table.refuse(~numbers.is_finite().fill_null(value=False), column, _NOT_FINITE)
            features.append(numbers.rename(header))
        elif table.keys[column] == "ntiles":
            obs["n_tiles"] = table.numbers(column).cast(pl.Int64, strict=False)
        else:
            obs[header if header and header not in obs else f"column {column + 1}"] = table.text(column)
    names = [feature.name for feature in features]
    _check_names(names, table.path)
    notes = (*table.notes, *_set_aside(list(obs)[1:], table.path))
    values = pl.DataFrame(features).to_numpy(order="c", writable=True)
    return SlideFeatures(pl.DataFrame(obs), values, names, notes=notes)


def _set_aside(names: list[str], path: Path | str) -> list[str]:
    words = f"Not features in {Path(path).name}, being text or named like metadata: {first_few(names, 20)}"
    return [words] if names else []


def _from_h5ad(path: Path) -> SlideFeatures:
    try:
        data = read_anndata(path)
    except OSError, KeyError, TypeError, ValueError:
        raise HistoError(f"{path} is not a whole h5ad file with slide features in X.") from None
    return features_in_anndata(data, path)


def features_in_anndata(data: AnnData, label: Path | str) -> SlideFeatures:
    """`label` names it in errors."""
    if data.X is None or data.X.dtype.kind not in "fiub":
        raise HistoError(f"{label} has no slide features in X.")
    if not data.n_obs:
        raise HistoError(f"{label} has no slides.")
    features = from_anndata(data, Path(label))
    return _checked_matrix(
        replace(features, obs=features.obs.with_columns(slide_id=_obs_ids(data, label))), label
    )


def _obs_ids(data: AnnData, label: Path | str) -> pl.Series:
    """From a named column of `obs` before its index, which counts rows unless someone has set it."""
    index = data.obs.index
    headers = [str(index.name or ""), *map(str, data.obs.columns)]
    columns = [
        pandas_column(cells) for cells in (index.to_series(), *(series for _, series in data.obs.items()))
    ]
    table = Table(label, headers, columns, pl.int_range(1, data.n_obs + 1, eager=True))
    is_text = table.numbers(0, table.text(0).str.replace_all("[.,]", "x")).has_nulls()
    # Beside an index of text, `sample` or `name` is more often a description, and a repeat is no id.
    ranks = [[key for key in rank if not (is_text and key in _VAGUE_KEYS)] for rank in _ID_RANKS]
    column = table.choose("slide_id", ranks, partial(slide_id_meaning, table))
    if column and is_text and table.keys[column] != "slideid" and table.text(column).is_duplicated().any():
        column = None
    if column is None and list(index) == [str(row) for row in range(data.n_obs)]:
        raise HistoError(f"{label} has no slide ids: its index counts rows. Add a column slide_id to obs.")
    return read_slide_ids(table, column or 0)


def _checked_matrix(features: SlideFeatures, path: Path | str) -> SlideFeatures:
    ids = features.obs["slide_id"]
    table = Table(path, ["slide_id", *features.names], [ids], pl.int_range(1, len(ids) + 1, eager=True))
    obs, values, names = features.obs, features.values, features.names
    aside = np.array([_is_metadata(name) for name in names], dtype=bool)
    if not (finite := np.isfinite(values).all(axis=0) | aside).all():
        column = int(finite.argmin())
        table.refuse(pl.Series(~np.isfinite(values[:, column])), column + 1, _NOT_FINITE)
    notes = tuple(_set_aside([names[at] for at in np.flatnonzero(aside)], path))
    if aside.any():
        obs = obs.with_columns(
            pl.Series(names[at], values[:, at]) for at in np.flatnonzero(aside) if names[at] not in obs
        )
        values, names = values[:, ~aside], [names[at] for at in np.flatnonzero(~aside)]
    _check_names(names, path)
    return replace(features, obs=obs, values=values, names=names, notes=notes)


def _is_metadata(header: str) -> bool:
    key = header_key(header)
    return bool(
        key in KNOWN_KEYS
        or _INDEX_KEY.fullmatch(key)
        or _BOOKKEEPING_KEY.fullmatch(key)
        or any(_METADATA_WORD.fullmatch(word.lower()) for word in _WORD.findall(header))
    )


def _numeric(table: Table, column: int) -> pl.Series | None:
    """The column's numbers if half or more of its filled cells are, so a bad cell cannot hide a feature."""
    numbers = table.numbers(column)
    if not numbers.has_nulls():
        return numbers
    # A column of NaN is a feature gone wrong; one that is empty or NA is an unused column of notes.
    readable = numbers.count() + int((table.text(column).str.to_lowercase() == "nan").sum())
    return numbers if readable and table.values(column).count() <= 2 * readable else None


def _counts_rows(numbers: pl.Series) -> bool:
    return len(numbers) > 2 and numbers[0] in (0, 1) and (numbers.diff() == 1).sum() == len(numbers) - 1


def _id_column(table: Table) -> int:
    if (named := table.choose("slide_id", _ID_RANKS, partial(slide_id_meaning, table))) is not None:
        return named
    if any(re.fullmatch(r"-?\d+[.,]\d{3,}(e-\d+)?", header) for header in table.headers):
        raise HistoError(f"{table.path} has no header row. Add one: slide_id, then a name for each feature.")
    indexes = [column for column, key in enumerate(table.keys) if _INDEX_KEY.fullmatch(key)]
    others = [column for column, key in enumerate(table.keys) if key not in KNOWN_KEYS]
    for column in [*indexes, *others]:
        if _numeric(table, column) is None and table.text(column).count():
            return column
    for column in indexes:
        if not _counts_rows(table.numbers(column)):
            return column
    raise table.missing_columns(["slide_id"])


def _spread_vectors(table: Table) -> Table:
    """Parquet can hold a whole embedding in one column of lists."""
    headers, columns = [], []
    for column, (header, cells) in enumerate(zip(table.headers, table.columns, strict=True)):
        if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_float():
            vectors = cells.cast(pl.List(cells.dtype.inner))
            lengths = vectors.list.len().fill_null(0)
            width = lengths.mode().max()
            table.refuse(lengths != width, column, "this vector differs in length from the others.")
            parts = pl.DataFrame(vectors.list.to_array(lengths[0]).to_numpy(), orient="row").get_columns()
            headers += [f"{header}_{at}" for at in range(len(parts))]
            columns += parts
        else:
            headers.append(header)
            columns.append(cells)
    return replace(table, headers=headers, columns=columns)


def _check_names(names: list[str], path: Path | str) -> None:
    if not names:
        raise HistoError(f"{path} has no feature columns: none is numeric, apart from metadata such as age.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise HistoError(f"{path} has several columns named {first_few(repeated)}. Give each its own name.")
