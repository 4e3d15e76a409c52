"""The part of a result's table that may be shared."""

from collections.abc import Callable

import polars as pl

from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.clocks.cohort_settings import CLOCK_SUFFIX
from histo_assets.reports.cells import interval_of
from histo_assets.reports.small_cells import MIN_DONORS, rounded_down
from histo_assets.steps.analyses.frame import GAPS
from histo_assets.steps.report.guide import Entry, Sharing

ReadTable = Callable[[str], pl.DataFrame]
"""By step. One that the study lacks gives a table without columns."""

_NOT_PEOPLE = {"n_up", "n_down", "n_genes", "n_overlap"}


def shared_rows(entry: Entry, rows: pl.DataFrame, read: ReadTable) -> pl.DataFrame:
    """Only the listed columns, of the rows with enough donors in every group, with counts rounded."""
    share = entry.share
    assert share is not None
    kept = rows.filter(*(group >= MIN_DONORS for group in _groups(share, read)), **share.where)
    if share.measure:
        has_cases = pl.col(share.case_donors).is_not_null() if share.case_donors else False
        kept = kept.filter(
            pl.struct("tissue", share.measure).is_in(_varied(share, read).implode()) | has_cases
        )
    names = [name for name in (*entry.labels, *entry.columns) if name not in share.without]
    counts = [name for name in names if name.partition("_")[0] == "n" and name not in _NOT_PEOPLE]
    ends = [end for name in names for end in interval_of(name, rows.columns)]
    # A cohort may name a clock by its path.
    file_name = pl.col("^clock$").str.replace(rf"^.*[/\\]([^/\\]*\{CLOCK_SUFFIX})$", "$1")
    return kept.select(*names, *ends, "age_kind").with_columns(rounded_down(pl.col(counts)), file_name)


def _groups(share: Sharing, read: ReadTable) -> list[pl.Expr]:
    """The number of donors in each group that a row describes, or a bound below it."""
    groups = [pl.col(name) for name in share.donors]
    if counted := share.case_donors or share.case_slides:
        cases = pl.col(counted)
        fewest = _fewest_donors(cases, read("slides")) if share.case_slides else cases
        groups += [fewest.fill_null(pl.col("n")), pl.col("n") - cases.fill_null(0)]
    return groups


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


def _varied(share: Sharing, read: ReadTable) -> pl.Series:
    """Each tissue and measure with enough donors off its commonest value. Else a slope is about those few."""
    assert share.measure is not None
    columns = ("donor_id", share.measure, pl.col("value").cast(pl.Float64))
    values = pl.concat(table.select(columns) for table in map(read, share.measured_in) if table.width)
    gaps = read(GAPS)
    donors = pl.concat(own.select("tissue", "donor_id") for own in (gaps, systemic_gaps(gaps))).unique()
    groups = donors.join(values.drop_nulls(), on="donor_id").group_by("tissue", share.measure)
    spread = groups.agg(n_others=pl.len() - pl.col("value").unique_counts().max())
    return spread.filter(pl.col("n_others") >= MIN_DONORS).drop("n_others").to_struct()
