"""A donor's age and sex, as tables spell them. Ages may be protected, so no message shows one."""

import polars as pl

from histo_assets.sources.tables import Table

MAX_AGE = 125

_YEARS = r"\s*(years?|yrs?|y)\.?(\s*old|/?o)?"
_BRACKET = r"^(\d+)\s*(?:[-\u2010-\u2015\u2212]|to)\s*(\d+)$"
_AT_LEAST = r"^(?:>=|\u2265)\s*(\d+)$|^(\d+)\s*(?:\+|(?:or|and) (?:older|over|above))$"
_OVER = r"^(?:>|over)\s*(\d+)$"
_MONTH = r"\b(jan|feb|m[a\u00e4]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_DATE = rf"^\d+[-/.]\d+[-/.]\d+|{_MONTH}|^[2-4]\d{{4}}$"
_SEXES: dict[str, str | None] = {
    **dict.fromkeys(["male", "m", "man", "1", "1.0"], "male"),
    **dict.fromkeys(["female", "f", "woman", "w", "2", "2.0"], "female"),
    **dict.fromkeys(["u", "unk", "other", "o", "x", "intersex", "not reported", "not specified"]),
}


def read_ages(table: Table, column: int) -> dict[str, pl.Series]:
    """The columns `age` and `age_kind`."""
    text = table.values(column).str.to_lowercase()
    cells = text.str.replace(_YEARS, "")

    def bound(pattern: str, group: int = 1) -> pl.Series:
        return cells.str.extract(pattern, group).cast(pl.Float64, strict=False)

    table.refuse(
        text.str.contains(_DATE),
        column,
        "this is a date. Excel turns some age brackets into dates: format the column as text "
        "and enter them again.",
    )
    low, high = bound(_BRACKET), bound(_BRACKET, 2)
    table.refuse(
        (low > high) | (high > MAX_AGE), column, "impossible age bracket. Put the lower age first, in years."
    )
    # Ages are counted in completed years, so ">89" starts at 90.
    at_least = bound(_AT_LEAST).fill_null(bound(_AT_LEAST, 2)).fill_null(bound(_OVER) + 1)
    readings = pl.DataFrame(
        {"exact": table.numbers(column, cells), "bracket_midpoint": (low + high) / 2, "lower_bound": at_least}
    )
    age, kind = readings.select(
        age=pl.coalesce(pl.all()),
        age_kind=pl.coalesce(
            pl.when(pl.col(kind).is_not_null()).then(pl.lit(kind)) for kind in readings.columns
        ),
    )
    table.refuse(
        age.is_null() & text.is_not_null(),
        column,
        "not an age. Write a number of years, a bracket (from-to) or a lower bound (from+).",
    )
    table.refuse(
        ~age.is_between(0, MAX_AGE), column, f"impossible age. Give years up to {MAX_AGE}, or leave it empty."
    )
    return {"age": age, "age_kind": kind}


def read_sexes(table: Table, column: int) -> pl.Series:
    cells = table.values(column).str.to_lowercase()
    table.refuse(
        ~cells.is_in(list(_SEXES)),
        column,
        "not a known sex. Write male or female, M or F, or 1 (male) or 2 (female). "
        "A coding of 0 and 1 could mean either.",
    )
    return cells.replace_strict(_SEXES, default=None, return_dtype=pl.String)
