"""Tables for people and their spreadsheets."""

from pathlib import Path

import polars as pl

_FORMULA_START = r"^([=+\-@\t\r])"


def to_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, in headers too."""
    table = table.with_columns(
        pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
        for cells in table
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Categorical, pl.Enum)
    )
    headers = pl.Series(table.columns, dtype=pl.String).str.replace(_FORMULA_START, "'$1")
    as_text = table.with_columns(pl.selectors.string().str.replace(_FORMULA_START, "'$1"))
    return as_text.rename(dict(zip(table.columns, headers, strict=True))).write_csv()


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """To a draft: `store.outputs` or an artifact's commit puts it in place."""
    path.write_text(to_csv(table), encoding="utf-8")
