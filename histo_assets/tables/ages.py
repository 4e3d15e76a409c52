"""Ages, as tables spell them, in years. They may be protected, so no message shows one."""

import re

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.tables.spelling import header_key
from histo_assets.tables.table import Table

MAX_AGE, DAYS_A_YEAR = 125, 365.25

_UNITS = {
    "years": (1.0, "years year yrs yr y"),
    "months": (12.0, "months month mos mo m"),
    "weeks": (DAYS_A_YEAR / 7, "weeks week wks wk w"),
    "days": (DAYS_A_YEAR, "days day d"),
}
_PER_YEAR = {word: per_year for per_year, words in _UNITS.values() for word in words.split()}
_AGE_NAMES = ("age", "donorage", "patientage", "subjectage", "chronologicalage", "ageatdeath")
_PER_YEAR_BY_HEADER = {
    f"{name}{link}{word}": per_year
    for name in _AGE_NAMES
    for link in ("", "in")
    for word, per_year in _PER_YEAR.items()
    # These spell words, or may mean men and women.
    if f"{link}{word}" not in ("d", "m", "w", "ind")
}
_BRACKET_KEYS = ["agebracket", "agerange", "agegroup"]
AGE_KEYS = [["age"], [*_AGE_NAMES[1:], *_PER_YEAR_BY_HEADER], _BRACKET_KEYS]
"""The header keys of an age, in ranks, best first."""
UNIT_KEYS, KIND_KEYS = ["ageunit", "ageunits", "unitofage"], ["agekind"]

_KINDS = {
    "exact": "exact",
    **dict.fromkeys(["bracketmidpoint", "midpoint", "bracket", "range"], "bracket_midpoint"),
    **dict.fromkeys(["lowerbound", "atleast", "minimum"], "lower_bound"),
}
_UNIT_IN_CELL = rf"([\d+])\s*({'|'.join(_PER_YEAR)})(?:\.?\s*old|\.?/?o|\b)\.?"
_NOT_DETERMINED = ["nd", "nk", "nr", "unk"]
_BRACKET = r"^(\d+)\s*(?:[-\u2010-\u2015\u2212]|to)\s*(\d+)$"
_AT_LEAST = r"^(?:>=|\u2265)\s*(\d+)$|^(\d+)\s*(?:\+|(?:or|and) (?:older|over|above))$"
_OVER = r"^(?:>|over)\s*(\d+)$"
_MONTH = r"\b(jan|feb|m[a\u00e4]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_DATE = rf"^\d+[-/.]\d+[-/.]\d+|{_MONTH}"
_EXCEL_DAY_NUMBER = r"^[2-4]\d{4}$"
_HIGHEST_CODE, _ROWS_TO_TELL_CODES = 10, 10


def find_age(table: Table) -> int | None:
    return table.choose("age", AGE_KEYS, lambda column: read_ages(table, column)["age"].round_sig_figs(2))


def read_ages(table: Table, column: int) -> dict[str, pl.Series]:
    """The columns `age` and `age_kind`."""
    text = table.values(column).str.to_lowercase()
    text = text.set(text.is_in(_NOT_DETERMINED).fill_null(value=False), None)
    stated_per_year, stated_kind = _stated_units(table, column, text), _stated_kinds(table)
    per_year, cells = stated_per_year.fill_null(1), text.str.replace(_UNIT_IN_CELL, "$1")

    def bound(pattern: str, group: int = 1) -> pl.Series:
        return cells.str.extract(pattern, group).cast(pl.Float64, strict=False)

    table.refuse(
        text.str.contains(_DATE) | (text.str.contains(_EXCEL_DAY_NUMBER) & (per_year == 1)),
        column,
        "this is a date, or an age in days. Excel turns some age brackets into dates: format the column "
        "as text and enter them again. For days, name the column age_days.",
    )
    low, high = bound(_BRACKET), bound(_BRACKET, 2)
    table.refuse(
        (low > high) | (high / per_year > MAX_AGE), column, "impossible age bracket. Put the lower age first."
    )
    # Ages are counted in completed years, so ">89" starts at 90.
    at_least = bound(_AT_LEAST).fill_null(bound(_AT_LEAST, 2)).fill_null(bound(_OVER) + 1)
    plain = table.numbers(column, cells)
    readings = pl.DataFrame({"exact": plain, "bracket_midpoint": (low + high) / 2, "lower_bound": at_least})
    age, kind = readings.select(
        age=pl.coalesce(pl.all()) / per_year,
        age_kind=pl.coalesce(
            pl.when(pl.col("exact").is_not_null()).then(stated_kind),
            *(pl.when(pl.col(kind).is_not_null()).then(pl.lit(kind)) for kind in readings.columns),
        ),
    )
    table.refuse(
        age.is_null() & text.is_not_null(),
        column,
        "not an age. Write a number of years, a bracket (from-to) or a lower bound (from+).",
    )
    table.refuse(
        ~age.is_between(0, MAX_AGE),
        column,
        f"impossible age. Give years up to {MAX_AGE}, or leave it empty. For another unit, name the column "
        "age_months, age_weeks or age_days.",
    )
    _refuse_codes(table, column, plain.filter(stated_per_year.is_null()), has_kinds=stated_kind.count() > 0)
    return {"age": age, "age_kind": kind}


def _stated_units(table: Table, column: int, text: pl.Series) -> pl.Series:
    """For each row, how many of its unit make a year. Null where no header, column or cell gives a unit."""
    in_header = _PER_YEAR_BY_HEADER.get(table.keys[column])
    # A column that the user has named may have any header.
    header_words = re.findall(r"[a-z]{3,}", table.headers[column].lower())
    in_header = in_header or next((_PER_YEAR[word] for word in header_words if word in _PER_YEAR), None)
    below_header = _PER_YEAR.get(header_key(table.units.get(column, "")).removeprefix("in"))
    stated = [text.str.extract(_UNIT_IN_CELL, 2).replace_strict(_PER_YEAR, return_dtype=pl.Float64)]
    stated += [pl.repeat(unit, len(text), dtype=pl.Float64, eager=True) for unit in (in_header, below_header)]
    if (at := table.find(UNIT_KEYS)) is not None:
        words = table.values(at).str.to_lowercase().str.replace_all(r"\W", "")
        table.refuse(~words.is_in(list(_PER_YEAR)), at, f"not a unit of age. Write {', '.join(_UNITS)}.")
        stated.append(words.replace_strict(_PER_YEAR, return_dtype=pl.Float64))
    sources = pl.DataFrame([unit.rename(str(number)) for number, unit in enumerate(stated)])
    least, most = sources.min_horizontal(), sources.max_horizontal()
    table.refuse((least != most) & text.is_not_null(), column, "this age is given two units. Keep one.")
    if (least.filter(text.is_not_null()) > 1).any() and at is not None:
        table.refuse(least.is_null() & text.is_not_null(), at, "others have a unit, and this age has none.")
    return least


def _stated_kinds(table: Table) -> pl.Series:
    if (at := table.find(KIND_KEYS)) is None:
        return pl.repeat(None, len(table.rows), dtype=pl.String, eager=True)
    words = table.values(at).str.to_lowercase().str.replace_all(r"[\W_]", "")
    table.refuse(
        ~words.is_in(list(_KINDS)), at, "not a kind of age. Write exact, bracket_midpoint or lower_bound."
    )
    return words.replace_strict(_KINDS, return_dtype=pl.String)


def _refuse_codes(table: Table, column: int, bare: pl.Series, *, has_kinds: bool) -> None:
    """`bare` holds the plain numbers that come with no unit."""
    where = f"{table.path}, column {table.headers[column]!r}"
    are_small = bare.count() >= _ROWS_TO_TELL_CODES and not (bare > _HIGHEST_CODE).any()
    if are_small or (table.keys[column] in _BRACKET_KEYS and bare.count() and not has_kinds):
        raise HistoError(
            f"{where}: these numbers look like codes for age groups, and not ages. Write each age in years, "
            "or its bracket (from-to). If they are years, name the column age_years."
        )
