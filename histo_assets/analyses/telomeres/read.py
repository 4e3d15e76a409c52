"""Telomere lengths: eGTEx's table, or any with a donor, a tissue and a length."""

from pathlib import Path

import polars as pl

from histo_assets.tables.metadata import HEADER_KEYS
from histo_assets.tables.spelling import unify
from histo_assets.tables.table import read_table

TELOMERES_SCHEMA = pl.Schema({"donor_id": pl.String, "tissue": pl.String, "telomere_length": pl.Float64})
_KEYS = {
    "donor_id": ["collaboratorparticipantid", *HEADER_KEYS["donor_id"]],
    "tissue": ["tissuesitedetail", *HEADER_KEYS["tissue"]],
    "telomere_length": ["tqimean", "telomerelength", "tqi"],
}


def read_telomeres(path: Path) -> pl.DataFrame:
    """A row for each measurement."""
    table = read_table(path, {key for keys in _KEYS.values() for key in keys})
    at = {name: column for name, keys in _KEYS.items() if (column := table.find(keys)) is not None}
    if absent := [name for name in _KEYS if name not in at]:
        raise table.missing_columns(absent)
    column = at["telomere_length"]
    lengths, is_filled = table.numbers(column), table.values(column).is_not_null()
    is_length = (lengths.is_finite() & (lengths > 0)).fill_null(value=False)
    table.refuse(is_filled & ~is_length, column, "not a length. Give a number above 0, or leave it empty.")
    for name in ("donor_id", "tissue"):
        table.refuse(
            is_filled & table.values(at[name]).is_null(), at[name], "empty. Fill it in or delete the row."
        )
    columns = [table.values(at["donor_id"]), unify(table.values(at["tissue"])), lengths]
    return pl.DataFrame(dict(zip(_KEYS, columns, strict=True))).cast(TELOMERES_SCHEMA).filter(is_filled)
