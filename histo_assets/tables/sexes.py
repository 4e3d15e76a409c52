"""A donor's sex, as tables spell it."""

import polars as pl

from histo_assets.tables.table import Table

_SEXES: dict[str, str | None] = {
    **dict.fromkeys(["male", "m", "man", "1", "1.0"], "male"),
    **dict.fromkeys(["female", "f", "woman", "w", "2", "2.0"], "female"),
    **dict.fromkeys(["u", "unk", "other", "o", "x", "intersex", "not reported", "not specified"]),
}


def read_sexes(table: Table, column: int) -> pl.Series:
    cells = table.values(column).str.to_lowercase()
    table.refuse(
        ~cells.is_in(list(_SEXES)),
        column,
        "not a known sex. Write male or female, M or F, or 1 (male) or 2 (female). "
        "A coding of 0 and 1 could mean either.",
    )
    return cells.replace_strict(_SEXES, default=None, return_dtype=pl.String)
