"""How a slide was handled: its batch, and how far its tissue had decayed."""

from collections.abc import Sequence

import polars as pl

from histo_assets.tables.spelling import unify
from histo_assets.tables.table import Table

_STEMS = "batch site center centre scanner lab laboratory hospital institution"
_OTHER_NAMES = (
    "smcenter tss tissuesourcesite sourcesite collectionsite studysite scannermodel scannertype scanscopeid "
    "stainbatch stainingbatch stainrun stainingrun scanbatch scanningbatch processingbatch"
)
BATCH_KEYS = frozenset(
    [stem + end for stem in _STEMS.split() for end in ("", "id", "name", "no", "number", "code")]
    + _OTHER_NAMES.split()
)
_GRADES = {"none": 0, "mild": 1, "slight": 1, "moderate": 2, "severe": 3, "marked": 3}


def batch_columns(table: Table) -> list[int]:
    return [column for column, key in enumerate(table.keys) if key in BATCH_KEYS]


def read_batches(table: Table, columns: Sequence[int]) -> pl.Series:
    """Slides share a batch if they agree in all these columns."""
    labels = pl.DataFrame(unify(table.values(column)).rename(str(column)) for column in sorted(set(columns)))
    return labels.select(joined_batches(*labels.columns)).to_series()


def joined_batches(*columns: str) -> pl.Expr:
    return pl.concat_str(columns, separator=" / ", ignore_nulls=True).replace("", None).alias("batch")


def read_autolysis(table: Table, column: int) -> pl.Series:
    # Not `values`, to which "none" is a missing value.
    words = table.text(column).str.to_lowercase()
    grades = words.replace_strict(_GRADES, default=None, return_dtype=pl.Float64)
    grades = grades.fill_null(table.numbers(column, table.values(column)).fill_nan(None))
    table.refuse(
        table.values(column).is_not_null() & ~grades.is_finite().fill_null(value=False),
        column,
        "not a grade of autolysis. Write a number, or none, mild, moderate or severe.",
    )
    return grades
