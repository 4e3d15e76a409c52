"""What the rows of one donor must agree in, and what they lend each other."""

import polars as pl

from histo_assets.errors import first_few
from histo_assets.tables.column_names import naming_advice
from histo_assets.tables.table import Table

_DONOR = pl.col("donor_id")
_DONORS_THAT_SHOW_A_DESIGN = 3
"""Fewer with several ages are more likely slips of the pen than repeat biopsies."""


def with_donors_values(metadata: pl.DataFrame) -> pl.DataFrame:
    """An empty age or sex takes that of the donor's other rows, if those agree."""
    if "donor_id" not in metadata.columns:
        return metadata
    values = pl.col("^(age|age_kind|sex)$")
    is_shared = _DONOR.is_not_null() & (values.drop_nulls().n_unique().over(_DONOR) == 1)
    return metadata.with_columns(
        values.fill_null(pl.when(is_shared).then(values.drop_nulls().first().over(_DONOR)))
    )


def check_donors(table: Table, metadata: pl.DataFrame, at: dict[str, int]) -> list[str]:
    """Raises where a donor's rows disagree, unless they are repeat biopsies. Those get a note."""
    if "donor_id" not in at:
        return []
    rows = metadata.with_columns(written=table.values(at["donor_id"]))
    if mixed := _with_several("sex", rows):
        _refuse(table, rows, mixed[0], "sex", at["sex"], "A donor has one sex.")
    if not (repeated := _with_several("age", rows)):
        return []
    if not at.keys() & {"visit", "collection_date"}:
        is_doubtful = (
            len(repeated) < _DONORS_THAT_SHOW_A_DESIGN
            or rows["donor_id"].n_unique() == 1
            or rows.filter(_DONOR.is_in(repeated))["written"].n_unique() >= 2 * len(repeated)
        )
        if is_doubtful:
            advice = f"If these are repeat biopsies, add a column visit. {naming_advice('visit')}"
            _refuse(table, rows, repeated[0], "age", at["age"], advice)
    return [f"Donors with several ages, taken as repeat biopsies: {len(repeated):,} ({first_few(repeated)})"]


def _with_several(name: str, rows: pl.DataFrame) -> list[str]:
    known = rows.drop_nulls(["donor_id", name])
    return known.filter(pl.n_unique(name).over(_DONOR) > 1)["donor_id"].unique(maintain_order=True).to_list()


def _refuse(table: Table, rows: pl.DataFrame, donor: str, name: str, column: int, advice: str) -> None:
    # One row for each value, so that the odd one out is among those named.
    value = pl.col(name)
    named = rows.select(_DONOR.eq(donor) & value.is_not_null() & pl.struct(_DONOR, value).is_first_distinct())
    problem = f"conflicting {name} for donor {donor!r}. {advice}"
    if len(spellings := rows.filter(donor_id=donor)["written"].unique().sort().to_list()) > 1:
        problem += (
            f" The ids {first_few(spellings)} differ only in spelling: if they are different donors, "
            "rename one."
        )
    table.refuse(named.to_series(), column, problem)
