"""Cells of delimited text and of workbooks, with the header row found among title rows."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.spelling import header_key
from histo_assets.tables.text_files import read_bytes, read_text

HEADER_ROWS = 50
"""How far down the header may be."""
_SEPARATORS = ",\t;|"
_BATCH_CELLS = 2_000_000
_WIDE = 64
_NUMBER = re.compile(r"[-+\d.,eE ]*")


@dataclass(frozen=True)
class Grid:
    header: list[str]
    cells: pl.DataFrame
    """What lies below the header, a column for each of its cells."""
    rows: pl.Series
    """Each row's number, as a spreadsheet shows it."""
    separator: str | None = None
    skipped: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    """By the reason, the rows and sheets that hold something and are not in `cells`."""


def read_parquet(path: Path) -> Grid:
    try:
        with path.open("rb") as file:
            cells = pl.read_parquet(file)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise HistoError(f"{path} is a damaged or incomplete Parquet file. Write it again.") from None
    return Grid(cells.columns, cells, pl.int_range(1, cells.height + 1, eager=True))


def read_delimited(path: Path, known: Collection[str]) -> Grid:
    lines = read_text(path).encode().splitlines(keepends=True)
    separator = max(_SEPARATORS, key=lambda mark: _separator_score(lines, mark, known))
    records = _records(lines, separator, path)
    top = list(islice(records, HEADER_ROWS))
    position, _ = _find_header(top, known)
    header = top[position] if top else []
    below = [record for record in top[position + 1 :] if any(record)]
    if _has_row_names(header, below, known):
        header = ["", *header]
    if (
        len(header) > _WIDE
        and (cells := _read_regular(lines[position + 1 :], len(header), separator)) is not None
    ):
        grid = Grid(header, cells, pl.int_range(cells.height, eager=True) + position + 2, separator)
    else:
        numbered = islice(enumerate(_records(lines, separator, path), start=1), position + 1, None)
        grid = _collect(numbered, header, separator, path)
    return replace(grid, skipped={**_above_header(top, position), **grid.skipped})


def _above_header(top: Sequence[Sequence[str]], position: int) -> dict[str, list[int]]:
    return {"rows above the header": [at + 1 for at, record in enumerate(top[:position]) if _filled(record)]}


def _read_regular(lines: list[bytes], width: int, separator: str) -> pl.DataFrame | None:
    """A faster way through a large matrix. None unless each line is plainly one whole row."""
    mark = separator.encode()
    if any((line.count(mark) != width - 1 and not line.isspace()) or b' "' in line for line in lines):
        return None
    schema = {str(column): pl.String for column in range(width)}
    try:
        cells = pl.read_csv(b"".join(lines), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    return cells if cells.height == len(lines) else None


def _collect(
    numbered: Iterator[tuple[int, list[str]]], header: list[str], separator: str, path: Path
) -> Grid:
    width = len(header)
    schema = {str(column): pl.String for column in range(width)}
    frames, rows, comments = [pl.DataFrame(schema=schema)], [], []
    while batch := list(islice(numbered, 1 + _BATCH_CELLS // max(width, 1))):
        records = []
        for row, record in batch:
            if len(record) > width and _filled(record[width:]):
                raise HistoError(
                    f"{path}, row {row}: more cells than the header has. "
                    f"Put quotes around a cell that holds {separator!r}."
                )
            if _is_comment(record, width):
                comments.append(row)
            else:
                rows.append(row)
                records.append(record)
        columns = islice(zip_longest(header, *records), width)
        frames.append(pl.DataFrame([column[1:] for column in columns], schema=schema, orient="col"))
    return Grid(
        header, pl.concat(frames), pl.Series(rows, dtype=pl.Int64), separator, {"comment rows": comments}
    )


def read_workbook(path: Path, known: Collection[str]) -> Grid:
    import fastexcel

    try:
        book = fastexcel.read_excel(read_bytes(path))
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        ]
        texts = {
            sheet.name: pl.DataFrame(sheet) for sheet in sheets if sheet.visible == "visible" and sheet.width
        }
        if not texts:
            return Grid([], pl.DataFrame(), pl.Series(dtype=pl.Int64))
        tops = {name: text.head(HEADER_ROWS).fill_null("").rows() for name, text in texts.items()}
        found = {name: _find_header(top, known) for name, top in tops.items()}
        best = max(score for _, score in found.values())
        name, *rivals = (name for name, (_, score) in found.items() if score == best)
        numbers = pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
    except fastexcel.FastExcelError:
        raise HistoError(f"{path} is not a readable workbook: it is damaged or has a password.") from None
    if rivals:
        raise HistoError(
            f"{path} has such a table on several sheets: {first_few([name, *rivals])}. Keep one."
        )
    position = found[name][0]
    # As text, numbers come rounded to nine decimals; as numbers, ids lose their leading zeros.
    cells = texts[name].select(
        pl.when(pl.col(number.name).cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(pl.col(number.name))
        .alias(number.name)
        for number in numbers
    )
    rows = pl.int_range(position + 2, cells.height + 1, eager=True)
    sheets_left = [other for other in texts if other != name]
    skipped: dict[str, Sequence] = {**_above_header(tops[name], position), "other sheets": sheets_left}
    return Grid(list(tops[name][position]), cells.slice(position + 1), rows, skipped=skipped)


def _reader(lines: list[bytes], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True, strict=strict)


def _records(lines: list[bytes], separator: str, path: Path) -> Iterator[list[str]]:
    """A quote inside a line is plain text, but one that is never closed would swallow rows."""
    reader = _reader(lines, separator)
    row = start = 0
    try:
        for record in reader:
            if reader.line_num > start + 1:
                next(_reader(lines[start : reader.line_num], separator, strict=True))
            row, start = row + 1, reader.line_num
            yield record
    except csv.Error as error:
        fault = "a quote is not closed. Close or remove it."
        if "field limit" in str(error):
            fault = (
                f"a cell is too long, with over {csv.field_size_limit():,} characters. Shorten it, "
                "or close the quote that it starts with."
            )
        raise HistoError(f"{path}, row {row + 1}: {fault}") from None


def _separator_score(lines: list[bytes], separator: str, known: Collection[str]) -> tuple[int, ...]:
    try:
        top = list(_reader(lines[:HEADER_ROWS], separator)) or [[]]
    except csv.Error:
        return (-1,)
    position, score = _find_header(top, known)
    width = len(top[position])
    regular_rows = sum(len(record) in (width, width + 1) for record in top[position:])
    return score[0], score[1] and width > 1, regular_rows, width


def _find_header(top: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, tuple[int, bool]]:
    """The first row with the most known names; without any, the first that is as wide as the table."""
    widths = [_filled(record) for record in top]
    widest = max(widths, default=0)
    scores: list[tuple[int, bool]] = []
    for record, width in zip(top, widths, strict=True):
        words = [cell for cell in record if cell and not _NUMBER.fullmatch(cell)]
        names = len({header_key(word) for word in words}.intersection(known))
        wide = width >= max(min(2, widest), widest - 1)
        # A lone name may be a title ("Tissue: lung"), or a value ("case") in a row of numbers.
        among_data = len(words) < width and any(earlier for _, earlier in scores)
        scores.append((0 if names == 1 and (among_data or not wide) else names, wide))
    best = max(scores, default=(0, False))
    return scores.index(best) if scores else 0, best


def _filled(record: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _is_comment(record: list[str], width: int) -> bool:
    """A short row that starts with `#12` and goes on is a slide's."""
    is_marked = bool(record) and record[0].startswith("#") and len(record) < width
    return is_marked and (len(record) == 1 or not record[0][1:2].isdigit())


def _has_row_names(header: list[str], records: list[list[str]], known: Collection[str]) -> bool:
    """R's write.table leaves the header one cell short, over row numbers or over ids and numbers."""
    if not header or not records or any(len(record) != len(header) + 1 for record in records):
        return False
    counted = [record[0] for record in records] == [str(row + 1) for row in range(len(records))]
    numeric = header_key(header[0]) not in known and all(_NUMBER.fullmatch(cell) for cell in records[0][1:])
    return any(record[-1] for record in records) and (counted or numeric)
