"""The one way in for a user's table, whatever saved it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables import grids
from histo_assets.tables.annotation_rows import footer_rows, row_texts, units_row
from histo_assets.tables.numbers import could_be_thousands, decimal_marks, parse_numbers
from histo_assets.tables.spelling import blank_missing, clean, clean_cells, header_key, slide_id_from
from histo_assets.tables.text_files import read_bytes

_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
BINARY_STARTS = (_PARQUET_START, *_WORKBOOK_STARTS)
"""The first bytes of the tables that are not text."""


class RivalColumnsError(HistoError):
    name: str
    header: str


@dataclass(frozen=True)
class Table:
    """Columns go by position, since headers may be empty or repeated. No message echoes a value."""

    path: Path | str
    """Or, for a table in memory, what to call it."""
    headers: list[str]
    columns: list[pl.Series]
    rows: pl.Series
    """Each row's number, as the user sees it."""
    separator: str | None = None
    units: Mapping[int, str] = field(default_factory=dict)
    """By column, from a row of units under the header."""
    notes: tuple[str, ...] = ()
    """What the file holds that is not in `columns`."""

    @cached_property
    def keys(self) -> list[str]:
        return [header_key(header) for header in self.headers]

    def find(self, spellings: Sequence[str]) -> int | None:
        """The column under the first of these header keys that the table has."""
        for key in spellings:
            if found := [column for column, found_key in enumerate(self.keys) if found_key == key]:
                if not all(self.text(found[0]).equals(self.text(other)) for other in found[1:]):
                    raise HistoError(
                        f"{self.path} has two different columns named {self.headers[found[0]]!r}. Keep one."
                    )
                return found[0]
        return None

    def choose(
        self, name: str, ranks: Sequence[Sequence[str]], meaning: Callable[[int], pl.Series]
    ) -> int | None:
        """The column for `name`, from the first rank of header keys that has one. Rivals must agree."""
        for keys in ranks:
            found = [at for key in keys if key in self.keys and (at := self.find([key])) is not None]
            filled = [column for column in found if self.text(column).count()]
            for rival in filled[1:]:
                if not meaning(filled[0]).equals(meaning(rival)):
                    raise self.two_candidates(name, filled[0], rival)
            if filled:
                return filled[0]
        return self.find([key for keys in ranks for key in keys])

    def two_candidates(self, name: str, first: int, second: int) -> HistoError:
        error = RivalColumnsError(
            f"{self.path} has two columns that could be the {name}, {self.headers[first]!r} and "
            f"{self.headers[second]!r}, and they differ. Name the right one {name}, and no other."
        )
        error.name, error.header = name, self.headers[first]
        return error

    def missing_columns(self, names: Sequence[str], advice: str = "") -> HistoError:
        # Without a header row these would be someone's values, so nothing with a digit is shown.
        shown = [header for header in self.headers if header and not re.search(r"\d", header)]
        seen = f" Its columns include: {first_few(shown, 12)}." if shown else ""
        return HistoError(
            f"{self.path} has no column for {', '.join(names)}. Add or rename one.{seen} {advice}".strip()
        )

    def refuse(self, bad: pl.Series, column: int, problem: str) -> None:
        """Raise if any row is bad."""
        if bad.any():
            rows = [str(row) for row in self.rows.filter(bad)]
            name = repr(self.headers[column]) if self.headers[column] else "without a name"
            raise HistoError(
                f"{self.path}, row{'s' * (len(rows) > 1)} {first_few(rows)}, column {name}: {problem}"
            )

    def text(self, column: int) -> pl.Series:
        """Trimmed and NFC-normalised; null where empty."""
        return _as_text(self.columns[column])

    def values(self, column: int) -> pl.Series:
        """As `text`, with NA and its like null too."""
        return blank_missing(self.text(column))

    def numbers(self, column: int, cells: pl.Series | None = None) -> pl.Series:
        """Floats, null where a cell is no number. `cells` stands in for the column's own text."""
        if cells is None:
            stored = self.columns[column]
            if stored.dtype.is_numeric():
                return stored if stored.dtype == pl.Float32 else stored.cast(pl.Float64)
            if stored.dtype == pl.String and self._decimal_marks == {"."}:
                plain = stored.cast(pl.Float64, strict=False)
                if not plain.has_nulls():
                    return plain
            cells = self.values(column)
        if (
            self._decimal_marks == {"."}
            and (plain := cells.cast(pl.Float64, strict=False)).count() == cells.count()
        ):
            return plain
        marks = decimal_marks(cells) or self._decimal_marks
        if marks == {"."} or (marks == {","} and self.separator == ";"):
            return parse_numbers(cells, *marks)
        # Elsewhere one typed "0,5" is too little to turn 1.234, perhaps a true number cell, into 1234.
        usual = "," if marks == {","} or (self.separator == ";" and not marks) else "."
        doubtful = could_be_thousands(cells)
        if len(marks) < 2 or self.separator == ",":
            doubtful &= ~cells.str.contains(usual, literal=True)
        self.refuse(
            doubtful,
            column,
            "the mark before the last three digits could be decimal or separate thousands. "
            "Save the numbers without a thousands separator, or with another count of decimals.",
        )
        return parse_numbers(cells, usual)

    def slide_ids(self, column: int, names: pl.Series | None = None) -> pl.Series:
        """Normalised, present in every row and unique, letter case aside."""
        names = self.text(column) if names is None else names
        self.refuse(names.is_null(), column, "the slide id is empty. Fill it in or delete the row.")
        self.refuse(
            names.str.contains(r"^\d([.,]\d+)?E\+\d\d$"),
            column,
            "a spreadsheet has rounded this id to scientific notation. "
            "Format the column as text and enter it again.",
        )
        ids = pl.Series([slide_id_from(name) for name in names.to_list()], dtype=pl.String)
        self.refuse_repeats(ids, column, "slide")
        return ids

    def refuse_repeats(self, ids: pl.Series, column: int, kind: str) -> None:
        folded = ids.str.to_lowercase()
        if (repeated := folded.is_duplicated()).any():
            first = repeated.arg_true()[0]
            self.refuse(
                folded == folded[first],
                column,
                f"duplicate {kind} id {ids[first]!r}. Give each {kind} one row.",
            )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        samples = [column.head(100) for column in self.columns if column.dtype == pl.String]
        return decimal_marks(pl.concat(samples).str.strip_chars()) if samples else set()


def read_table(path: Path, known: Collection[str] = ()) -> Table:
    """Read delimited text (gzipped or not), a workbook or Parquet, going by content and not by name.

    `known` holds header keys that tell the header from title rows, and the right sheet from others.
    """
    start = read_bytes(path, 4)
    if start == _PARQUET_START:
        grid = grids.read_parquet(path)
    elif start in _WORKBOOK_STARTS:
        grid = grids.read_workbook(path, known)
    else:
        grid = grids.read_delimited(path, known)
    return table_of(grid, path)


def table_of(grid: grids.Grid, path: Path | str) -> Table:
    headers = [" ".join(clean(header).split()) for header in grid.header]
    # Polars would take a name such as ^a$ for a pattern.
    grid = replace(grid, cells=pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(grid.cells)]))
    columns = grid.cells.get_columns()
    keep = ~(
        _rows_equal_to(columns, [None] * len(headers)) | _rows_equal_to(columns, [h or None for h in headers])
    )
    filled = keep.arg_true().to_list()
    units = [] if (at := units_row(grid.cells, filled)) is None else [at]
    footers = footer_rows(grid.cells, filled[len(units) :])
    keep.scatter(pl.Series(units + footers, dtype=pl.Int64), values=False)
    if not keep.any():
        raise HistoError(f"{path} has no rows of data.")
    if not keep.all():
        columns = grid.cells.filter(keep).get_columns()
    used = [at for at, header in enumerate(headers) if header or _as_text(columns[at]).count()]
    skipped = {
        **grid.skipped,
        "a row of units": [grid.rows[at] for at in units],
        "rows of totals or footnotes": [grid.rows[at] for at in footers],
    }
    return Table(
        path,
        [headers[at] for at in used],
        [columns[at] for at in used],
        grid.rows.filter(keep),
        grid.separator,
        {place: row_texts(grid.cells, row)[at] for row in units for place, at in enumerate(used)},
        tuple(
            f"Skipped in {Path(path).name}, as {reason}: {first_few([*map(str, places)])}"
            for reason, places in skipped.items()
            if places
        ),
    )


def _rows_equal_to(columns: list[pl.Series], cells: Sequence[str | None]) -> pl.Series:
    """Finds empty rows, and headers repeated where files were joined. Mostly the first column decides."""
    equal = pl.repeat(value=True, n=len(columns[0]) if columns else 0, eager=True)
    for column, cell in zip(columns, cells, strict=True):
        if not (rows := equal.arg_true()).len():
            break
        equal.scatter(rows, _as_text(column.gather(rows)).eq_missing(cell))
    return equal


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        # pandas stores whole numbers as floats once a column has a gap.
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_nested():
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    return clean_cells(cells.cast(pl.String, strict=False))
