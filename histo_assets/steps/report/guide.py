"""How each result is shown, and which part of it may be shared."""

import tomllib
from functools import cache
from importlib.resources import files

import polars as pl
from pydantic import Field

from histo_assets.settings import Settings


class Sharing(Settings):
    donors: tuple[str, ...]
    """Columns that count the donors behind a row."""
    case_donors: str | None = None
    """A column that counts some of `n`, and is empty where a row has no cases and controls."""
    case_slides: str | None = None
    """Likewise, but counting their slides."""
    measure: str | None = None
    measured_in: tuple[str, ...] = ()
    """For a slope on a number: the column that names it, and the steps with each donor's `value` of it."""
    where: dict[str, str | bool] = Field(default_factory=dict)
    without: tuple[str, ...] = ()


class Entry(Settings):
    step: str
    """Its name, or a pattern."""
    title: str
    reading: str
    """One sentence on how to read it."""
    file: str = ".parquet"
    figures_of: str | None = None
    """The step that draws it, if another."""
    figure_files: str = "*"
    labels: tuple[str, ...] = ()
    """The columns that say what a row is about. Without them, there is no table."""
    columns: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    """`-name` is descending, and `|name|` is by size."""
    where: dict[str, str | bool] = Field(default_factory=dict)
    axis: str | None = None
    """For a plot of the first of `columns`, where no stored figure can be shown."""
    share: Sharing | None = None
    """Without it, a shareable report has nothing of this result."""

    def ranked(self, table: pl.DataFrame) -> pl.DataFrame:
        rows = table.filter(*(pl.col(name) == value for name, value in self.where.items()))
        if not self.order:
            return rows
        keys = [pl.col(key.strip("-|")).abs() if "|" in key else pl.col(key.strip("-")) for key in self.order]
        keys = [key.fill_nan(None) if rows.select(key).dtypes[0].is_float() else key for key in keys]
        descending = [key.startswith("-") for key in self.order]
        return rows.sort(keys, descending=descending, nulls_last=True, maintain_order=True)


@cache
def guide() -> list[Entry]:
    listed = tomllib.loads((files(__package__) / "guide.toml").read_text(encoding="utf-8"))
    return [Entry.model_validate(entry) for entry in listed["entry"]]
