"""The part of a result's table that may be shared."""

import polars as pl

from histo_assets.engine.presentation import ReadTable, Sharing, Shown
from histo_assets.figures.cells import interval_of
from histo_assets.figures.small_cells import MIN_DONORS, rounded_down


def shared_rows(entry: Shown, rows: pl.DataFrame, read: ReadTable) -> pl.DataFrame:
    """Only the listed columns, of the rows with enough donors in every group, with counts rounded."""
    share = entry.share
    assert share is not None
    kept = rows.filter(*(group >= MIN_DONORS for group in _groups(share, read)), **share.where)
    if share.is_varied:
        has_cases = pl.col(share.case_donors).is_not_null() if share.case_donors else False
        kept = kept.filter(share.is_varied(read) | has_cases)
    names = [name for name in entry.columns_of(kept) if name not in share.without]
    counts = [name for name in names if name.partition("_")[0] == "n" and name not in share.exact_counts]
    ends = [end for name in names for end in interval_of(name, rows.columns)]
    return kept.select(*names, *ends, "^(age_kind|adjusted_for)$").with_columns(
        rounded_down(pl.col(counts)), *share.rewritten
    )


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
