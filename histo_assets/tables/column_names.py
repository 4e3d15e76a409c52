"""Columns under headers of the user's own choosing."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from histo_assets.errors import HistoError
from histo_assets.settings import Settings, as_list
from histo_assets.tables.spelling import header_key
from histo_assets.tables.table import Table

_Name = Literal[
    "slide_id",
    "donor_id",
    "tissue",
    "age",
    "sex",
    "path",
    "mpp",
    "batch",
    "autolysis",
    "cohort",
    "hardy_scale",
    "ischemic_minutes",
    "pathology_categories",
    "pathology_notes",
    "visit",
    "birth_date",
    "collection_date",
]


def _one_header_each(names: dict) -> dict:
    if several := [name for name, headers in names.items() if len(headers) > 1 and name != "batch"]:
        raise ValueError(f"{several[0]} takes one column")
    return names


ColumnNames = Annotated[
    dict[_Name, Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]],
    AfterValidator(_one_header_each),
]
"""By our name for it, a column's header. `batch` may have several, which add to those that are recognised."""


class _Option(Settings):
    columns: ColumnNames


def checked_names(given: Mapping[str, object] | None) -> ColumnNames:
    return _Option.checked({"columns": given or {}}).columns


def names_from_options(options: Iterable[str] | None) -> ColumnNames:
    """Each is `NAME=HEADER`."""
    given: dict[str, list[str]] = {}
    for option in options or ():
        name, _, header = option.partition("=")
        if not header.strip():
            raise HistoError('--column takes NAME=HEADER, as in --column "age=Age at biopsy".')
        given.setdefault(name.strip(), []).append(header.strip())
    return checked_names(given)


def named_columns(table: Table, names: ColumnNames) -> dict[str, list[int]]:
    def place(header: str) -> int:
        if (column := table.find([header_key(header)])) is None:
            raise table.missing_columns([repr(header)])
        return column

    return {name: list(map(place, headers)) for name, headers in names.items()}


def naming_advice(name: str, header: str = "HEADER") -> str:
    return f'Or name it with --column "{name}={header}", which in study.toml is `columns`.'
