"""Numbers as people write them: decimal commas, grouped thousands, typographic minus signs."""

import polars as pl

_GAP = "[ '\u2019\u2009\u202f]"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _grouped(group: str, mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({mark}\d*)?$"


def _tidy(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all("\u2212", "-")
    spaced = cells.str.contains(_grouped(_GAP, "[.,]"))
    return cells.str.replace_all(_GAP, "").zip_with(spaced, cells)


def could_be_thousands(cells: pl.Series) -> pl.Series:
    """1,234 and 1.234 mean different numbers in different countries."""
    return cells.str.replace_all("\u2212", "-").str.contains(_EITHER).fill_null(value=False)


def decimal_marks(cells: pl.Series) -> set[str]:
    """The marks that some cell uses in a way that can only be decimal."""
    telling = _tidy(cells.filter(~could_be_thousands(cells)))
    return {
        mark
        for mark, group in (".,", ",.")
        if telling.str.contains(
            rf"^[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?$|{_grouped(f'[{group}]', f'[{mark}]')}"
        ).any()
    }


def parse_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is no number. `mark` settles only those cells that could be read both ways."""
    cell = pl.first()
    group = "," if mark == "." else "."
    plain = (
        pl.when(cell.str.contains(_EITHER))
        .then(cell.str.replace(group, "", literal=True))
        .when(cell.str.contains(_grouped(",", r"\.")))
        .then(cell.str.replace_all(",", ""))
        .when(cell.str.contains(_grouped(r"\.", ",")))
        .then(cell.str.replace_all(".", "", literal=True))
        .otherwise(cell)
    )
    return (
        _tidy(cells).to_frame().select(plain.str.replace(",", ".").cast(pl.Float64, strict=False)).to_series()
    )
