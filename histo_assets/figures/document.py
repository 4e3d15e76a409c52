"""What a report is made of. Every string is plain text, but for a `histo` command between backticks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, Self

import polars as pl

TOP_ROWS = 10
QUALITY_TITLE = "Quality and failures"


@dataclass(frozen=True)
class Figure:
    name: str
    """Of its file, which ends in .svg or .jpg."""
    content: bytes
    caption: str = ""
    is_on_page: bool = True
    """Else it is only saved beside the page."""

    @classmethod
    def drawn(cls, name: str, caption: str, draw: Callable[..., None], *data: Any) -> Self:
        """`draw` takes the data, and then where to write."""
        draw(*data, buffer := BytesIO())
        return cls(f"{name}.svg", buffer.getvalue(), caption)

    @property
    def width_pt(self) -> float | None:
        found = re.search(rb'<svg [^>]*?width="([\d.]+)pt"', self.content[:1000])
        return float(found[1]) if found else None


@dataclass(frozen=True)
class Table:
    name: str
    """Of its CSV file, without the suffix."""
    rows: pl.DataFrame
    columns: Sequence[str] | None = None
    """Those on the page, if not all."""
    n_shown: int | None = TOP_ROWS
    """None shows every row, and 0 only saves them."""
    note: str = ""


@dataclass(frozen=True)
class Block:
    title: str = ""
    text: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    bullets: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Opening:
    """One step's part of a report's opening. Sections of one title are joined."""

    sections: Sequence[Section] = ()
    key_numbers: dict[str, str] = field(default_factory=dict)
    notices: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    title: str
    sections: Sequence[Section]
    is_shareable: bool
    key_numbers: dict[str, str] = field(default_factory=dict)
    """By label."""
    notices: dict[str, str] = field(default_factory=dict)
    """What a reader must know before the results, by heading."""

    @property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for block in section.blocks for figure in block.figures]

    @property
    def tables(self) -> list[Table]:
        return [table for section in self.sections for block in section.blocks for table in block.tables]
