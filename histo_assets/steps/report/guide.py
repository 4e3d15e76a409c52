"""How each result is shown, and which part of it may be shared."""

import tomllib
from functools import cache
from importlib.resources import files

import polars as pl
from pydantic import Field

from histo_assets.reports.cells import interval_of
from histo_assets.reports.small_cells import MIN_DONORS, rounded_down
from histo_assets.settings import Settings

_NOT_PEOPLE = {"n_up", "n_down", "n_genes", "n_overlap"}


class Sharing(Settings):
    donors: tuple[str, ...]
    """Columns that count the donors behind a row."""
    case_donors: str | None = None
    """A column that counts some of `n`, and is empty where a row has no cases and controls."""
    case_slides: str | None = None
    """Likewise, but counting their slides."""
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

    def shared(self, rows: pl.DataFrame, slides: pl.DataFrame) -> pl.DataFrame:
        """Only the listed columns, of the rows with enough donors in every group, with counts rounded."""
        assert self.share is not None
        groups = [pl.col(name) for name in self.share.donors]
        if counted := self.share.case_donors or self.share.case_slides:
            cases = pl.col(counted)
            fewest = _fewest_donors(cases, slides) if self.share.case_slides else cases
            groups += [fewest.fill_null(pl.col("n")), pl.col("n") - cases.fill_null(0)]
        wanted = [pl.col(name) == value for name, value in self.share.where.items()]
        kept = rows.filter(*(group >= MIN_DONORS for group in groups), *wanted)
        names = [name for name in (*self.labels, *self.columns) if name not in self.share.without]
        counts = [name for name in names if name.partition("_")[0] == "n" and name not in _NOT_PEOPLE]
        ends = [end for name in names for end in interval_of(name, rows.columns)]
        return kept.select(*names, *ends, "age_kind").with_columns(rounded_down(pl.col(counts)))


def _fewest_donors(n_slides: pl.Expr, slides: pl.DataFrame) -> pl.Expr:
    """That so many slides of the row's tissue can have come from."""
    per_donor = slides.group_by("tissue", "donor_id").len()
    tissues = per_donor.group_by("tissue").agg(most=pl.col("len").max(), repeats=(pl.col("len") - 1).sum())
    most, repeats = (
        pl.col("tissue").replace_strict(tissues["tissue"], tissues[name], default=None, return_dtype=pl.Int64)
        for name in ("most", "repeats")
    )
    # Rows of no one tissue are about donors already.
    return pl.max_horizontal(n_slides / most.fill_null(1), n_slides - repeats.fill_null(0))


@cache
def guide() -> list[Entry]:
    listed = tomllib.loads((files(__package__) / "guide.toml").read_text(encoding="utf-8"))
    return [Entry.model_validate(entry) for entry in listed["entry"]]
