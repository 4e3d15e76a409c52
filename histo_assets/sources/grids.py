"""Cells of delimited text and of workbooks, with the header row found among title rows."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.sources.spelling import header_key
from histo_assets.sources.text_files import read_bytes, read_text

HEADER_ROWS = 50
"""How far down the header may be."""
_SEPARATORS = ",\t;|"
_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Grid:
    header: list[str]
    cells: pl.DataFrame
    """What lies below the header, a column for each of its cells."""
    rows: pl.Series
    """Each row's number, as a spreadsheet shows it."""
    separator: str | None = None


def read_parquet(path: Path) -> Grid:
    try:
        with path.open("rb") as file:
            cells = pl.read_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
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
    if below and all(len(record) == len(header) + 1 for record in below) and _are_row_names(below):
        header = ["", *header]
    width = len(header)

    frames, rows = [], []
    numbered = enumerate(islice(_records(lines, separator, path), position + 1, None), start=position + 2)
    schema = {str(column): pl.String for column in range(width)}
    while batch := list(islice(numbered, 1 + _BATCH_CELLS // max(width, 1))):
        batch = [(row, record) for row, record in batch if not _is_comment(record, width)]
        for row, record in batch:
            if _filled(record[width:]):
                raise HistoError(
                    f"{path}, row {row}: more cells than the header has. "
                    f"Put quotes around a cell that holds {separator!r}."
                )
        rows += [row for row, _ in batch]
        columns = islice(zip_longest(header, *(record for _, record in batch)), width)
        frames.append(pl.DataFrame([column[1:] for column in columns], schema=schema, orient="col"))
    cells = pl.concat(frames) if frames else pl.DataFrame(schema=schema)
    return Grid(header, cells, pl.Series(rows, dtype=pl.Int64), separator)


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
    return Grid(list(tops[name][position]), cells.slice(position + 1), rows)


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
    except csv.Error:
        raise HistoError(f"{path}, row {row + 1}: a quote is not closed. Close or remove it.") from None


def _separator_score(lines: list[bytes], separator: str, known: Collection[str]) -> tuple[int, ...]:
    try:
        top = list(_reader(lines[:HEADER_ROWS], separator)) or [[]]
    except csv.Error:
        return (-1,)
    position, score = _find_header(top, known)
    width = len(top[position])
    return *score, sum(len(record) in (width, width + 1) for record in top[position:]), width


def _find_header(top: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, tuple[int, bool]]:
    """The first row with the most known names; without any, the first that is as wide as the table."""
    widths = [_filled(record) for record in top]
    widest = max(widths, default=0)
    scores = [
        (
            len({header_key(cell) for cell in record if not _NUMBER.fullmatch(cell)}.intersection(known))
            if width >= min(2, widest)
            else 0,
            width >= max(2, widest - 1),
        )
        for record, width in zip(top, widths, strict=True)
    ]
    best = max(scores, default=(0, False))
    return scores.index(best) if scores else 0, best


_NUMBER = re.compile(r"[-+\d.,e]*")


def _filled(record: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _is_comment(record: list[str], width: int) -> bool:
    return bool(record) and record[0].startswith("#") and len(record) < width


def _are_row_names(records: list[list[str]]) -> bool:
    """R's write.table leaves the header one cell short, over row numbers or over ids and numbers."""
    counted = [record[0] for record in records] == [str(row + 1) for row in range(len(records))]
    numeric = all(_NUMBER.fullmatch(cell) for cell in records[0][1:])
    return any(record[-1] for record in records) and (counted or numeric)
