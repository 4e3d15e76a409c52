"""Dates as tables spell them, and ages from two of them. They may be protected, so no message shows one."""

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.tables.ages import DAYS_A_YEAR, MAX_AGE
from histo_assets.tables.table import Table

_TIME_OF_DAY = r"[t ]\d{1,2}:\d\d.*$"
_PLAIN_FORMATS = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d")
_RIVAL_FORMATS = ("%d-%m-%Y", "%m-%d-%Y")
_EXCEL_EPOCH = pl.date(1899, 12, 30)


def ages_from_dates(table: Table, born: int, collected: int) -> dict[str, pl.Series]:
    """The columns `age` and `age_kind`. Either column may show whether days or months come first."""
    readings = {column: _readings(table, column) for column in (born, collected)}
    for column, (day_first, month_first) in readings.items():
        unread = table.values(column).is_not_null() & day_first.is_null() & month_first.is_null()
        table.refuse(
            unread, column, "not a whole date. Write it as 2024-12-31, with all four digits of the year."
        )
    ages = [
        (readings[collected][way] - readings[born][way]).dt.total_days() / DAYS_A_YEAR
        for way in range(len(_RIVAL_FORMATS))
        if all(dates[way].count() == table.values(column).count() for column, dates in readings.items())
    ]
    if not ages or not ages[0].equals(ages[-1]):
        raise HistoError(
            f"{table.path}, columns {table.headers[born]!r} and {table.headers[collected]!r}: it is "
            "not clear "
            "whether days or months come first. Write dates as 2024-12-31."
        )
    table.refuse(
        ~ages[0].is_between(0, MAX_AGE), collected, "this date and the birth date give an impossible age."
    )
    return {"age": ages[0], "age_kind": ages[0].is_not_null().replace_strict({True: "exact", False: None})}


def _readings(table: Table, column: int) -> list[pl.Series]:
    """With days first, and with months first."""
    text = pl.first().str.to_lowercase().str.replace(_TIME_OF_DAY, "")
    text = text.str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    text = text.str.replace(r"^(\d+)([a-z]+)(\d+)$", "$1-$2-$3").str.replace_all(r"[\s/.,-]+", "-")
    # %Y would take 24 for the year 24.
    whole = (
        pl.when(text.str.contains(r"^\d{4}-")).then(text),
        pl.when(text.str.contains(r"-\d{4}$")).then(text),
    )
    serial = _EXCEL_EPOCH + pl.duration(days=text.str.extract(r"^(\d{5})$").cast(pl.Int64))

    def read(form: str) -> pl.Expr:
        return whole[not form.startswith("%Y")].str.to_date(form, strict=False)

    ways = (
        pl.coalesce(*map(read, (*_PLAIN_FORMATS, rival)), serial).alias(rival) for rival in _RIVAL_FORMATS
    )
    return table.values(column).to_frame("date").select(ways).get_columns()
