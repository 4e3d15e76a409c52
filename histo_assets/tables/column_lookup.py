"""A header that the user names in an option, among the columns of their table as it was read."""

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.metadata import HEADER_KEYS
from histo_assets.tables.spelling import header_key


def column_named(columns: pl.DataFrame, header: str) -> str:
    """Case and punctuation do not count, and `Gender` is by then `sex`."""
    key = header_key(header)
    standard = [header_key(name) for name, keys in HEADER_KEYS.items() if key in keys]
    for wanted in (f"own{key}", key, *standard):
        if found := [name for name in columns.columns if header_key(name) == wanted]:
            return header if header in found else found[0]
    filled = [column.name for column in columns if column.count()]
    raise HistoError(f"The metadata has no column {header!r} to use here. It has: {first_few(filled, 30)}.")
