"""The columns of a slide table that are the user's own."""

from collections.abc import Collection

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.tables.spelling import blank_missing
from histo_assets.tables.table import Table

_TAKEN = (
    "slide_id donor_id tissue organ age age_kind sex hardy_scale cohort ischemic_minutes "
    "pathology_categories pathology_notes exclusion_reason fold predicted_age gap gap_adj age_bio path mpp "
    "autolysis batch expected_age verdict visit in_training"
)
"""The columns that these are shown beside."""
_FIRST_ROWS = 100
"""Most columns of text show it at once."""
_CODE = r"^0\d|^\d{16}"
"""As a number it would lose its leading zeros, or its last digits."""


def own_columns(table: Table, used: Collection[int]) -> list[pl.Series]:
    """Under their own headers, as numbers where every cell is one and otherwise as text."""
    names, columns = set(_TAKEN.split()), []
    for column, header in enumerate(table.headers):
        if column not in used:
            name = header or f"column_{column + 1}"
            # SQL ignores letter case, and polars takes the others for patterns.
            while name.casefold() in names or name == "*" or name.startswith("^"):
                name = f"own_{name}"
            names.add(name.casefold())
            columns.append(typed_column(table, column).rename(name))
    return columns


def typed_column(table: Table, column: int) -> pl.Series:
    text = table.text(column)
    if not blank_missing(text.head(_FIRST_ROWS)).str.contains(r"\d").all():
        return text
    filled = blank_missing(text)
    try:
        numbers = table.numbers(column, filled)
    except HistoError:
        return text
    if not filled.count() or numbers.count() < filled.count() or filled.str.contains(_CODE).any():
        return text
    is_whole = filled.str.contains(r"^-?\d+$").all()
    return numbers.cast(pl.Int64, strict=False) if is_whole else numbers
