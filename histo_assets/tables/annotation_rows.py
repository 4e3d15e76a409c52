"""Rows that are about a table and not of it: units under the header, totals and footnotes below the data."""

import re
from itertools import pairwise

import polars as pl

from histo_assets.tables.numbers import parse_numbers
from histo_assets.tables.spelling import clean

_UNIT = re.compile(
    r"[(\[][^\d]*2?[)\]]|-|%|units?|y|yrs?|years?|months?|weeks?|days?|min(utes)?"
    r"|[u\u00b5\u03bc]m(\W.*|2|\u00b2)?",
    re.IGNORECASE,
)
_STATISTICS = {
    r"(grand )?totals?|sum": (pl.Series.sum, pl.Series.count),
    r"mean|average": (pl.Series.mean,),
    r"median": (pl.Series.median,),
    r"sd|std|stdev": (pl.Series.std, lambda column: column.std(ddof=0)),
}
_FOOTER_ROWS, _COLUMNS_CHECKED = 20, 32


def units_row(cells: pl.DataFrame, filled: list[int]) -> int | None:
    """`filled` numbers the rows that are not empty."""
    is_units = filled and all(_UNIT.fullmatch(cell) for cell in row_texts(cells, filled[0]) if cell)
    return filled[0] if is_units else None


def footer_rows(cells: pl.DataFrame, filled: list[int]) -> list[int]:
    labelled: dict[int, list[int]] = {}
    found: list[int] = []
    footnotes: list[int] = []
    for above, at in reversed(list(pairwise(filled[-_FOOTER_ROWS:]))):
        first, *others = [cell for cell in row_texts(cells, at) if cell] or [""]
        if _statistics(first):
            labelled[at] = list(footnotes)
        elif not others and " " in first and cells.width > 1:
            # Only an empty row above tells a footnote from a slide whose other cells were left empty.
            footnotes.append(at)
            found += footnotes if at > above + 1 else []
        else:
            break
    # From the top, since a slide may be called SD, and then counts towards the total below it.
    data = cells[:, :_COLUMNS_CHECKED]
    for at in sorted(labelled):
        left_out = {*found, *footnotes}
        if _is_summary(
            row_texts(data, at), data[[row for row in filled if row < at and row not in left_out]]
        ):
            found += [at, *labelled[at]]
    return sorted(set(found))


def row_texts(cells: pl.DataFrame, at: int) -> list[str]:
    return ["" if cell is None else clean(str(cell)) for cell in cells.row(at)]


def _statistics(label: str) -> tuple:
    found = (
        statistic
        for words, statistic in _STATISTICS.items()
        if re.fullmatch(f"({words}):?", label, re.IGNORECASE)
    )
    return next(found, ())


def _is_summary(row: list[str], above: pl.DataFrame) -> bool:
    """It lacks text that all rows above it have, or its numbers are that statistic of theirs."""
    label = next((at for at, cell in enumerate(row) if cell), None)
    if label is None or above.is_empty():
        return False
    agreements, has_text, lacks_any = [], False, False
    for at, (cell, column) in enumerate(zip(row, above, strict=True)):
        if at == label or column.dtype.is_nested():
            continue
        texts = column.cast(pl.String).str.strip_chars().replace("", None)
        numbers = _numbers(texts)
        if not cell:
            if not texts.has_nulls() and numbers.has_nulls():
                return True
            lacks_any |= not texts.has_nulls()
        elif (number := _numbers(pl.Series([cell]))[0]) is None or not numbers.count():
            has_text = True
        else:
            decimals = re.search(r"[.,](\d+)$", cell)
            rounding = 0.51 * 10.0 ** -(len(decimals[1]) if decimals else 0) + 1e-5 * abs(number)
            results = (statistic(numbers) for statistic in _statistics(row[label]))
            agreements.append(
                any(result is not None and abs(result - number) <= rounding for result in results)
            )
    return (all(agreements) and not has_text and bool(agreements)) or (lacks_any and all(agreements))


def _numbers(texts: pl.Series) -> pl.Series:
    return parse_numbers(texts.str.replace(r"^(-?\d+),(\d+)$", "$1.$2"), ".")
