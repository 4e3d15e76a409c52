"""What a step declares about how its result is shown, and which part of it may be shared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from histo_assets.verdicts import findings_first, holds

ReadTable = Callable[[str], pl.DataFrame]
"""By step. One that the study lacks gives a table without columns."""


@dataclass(frozen=True)
class Sharing:
    donors: tuple[str, ...]
    """Columns that count the donors behind a row."""
    case_donors: str | None = None
    """A column that counts some of `n`, and is empty where a row has no cases and controls."""
    case_slides: str | None = None
    """Likewise, but counting their slides."""
    is_varied: Callable[[ReadTable], pl.Expr] | None = None
    """For slopes on a number: whether enough of the row's donors differ in it."""
    where: Mapping[str, str | bool] = field(default_factory=dict)
    without: tuple[str, ...] = ()
    exact_counts: tuple[str, ...] = ()
    """Counts that are not of people, and so are not rounded."""
    rewritten: tuple[pl.Expr, ...] = ()


@dataclass(frozen=True)
class Shown:
    """One block of the report."""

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
    where: Mapping[str, str | bool] = field(default_factory=dict)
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
        return findings_first(rows.sort(keys, descending=descending, nulls_last=True, maintain_order=True))

    def columns_of(self, rows: pl.DataFrame) -> list[str]:
        """With each effect before adjustment, where that is another, and with verdicts that matter."""
        names = list(self.labels)
        for name in self.columns:
            plain = f"plain_{name}"
            names += [name, plain] if plain in rows.columns and not rows[plain].equals(rows[name]) else [name]
        return list(dict.fromkeys(names + ["verdict"] * (not holds(rows).all())))
