"""Split a study's slides into the tissues that can have a clock."""

import polars as pl

from histo_assets.clocks.settings import ClockSettings
from histo_assets.stats.folds import DONOR_GROUP, donor_folds, donor_groups

COHORT_COLUMNS = ("slide_id", "donor_id", "tissue", "age", "age_kind")


def split_by_tissue(
    rows: pl.DataFrame, settings: ClockSettings
) -> tuple[dict[str, pl.DataFrame], dict[str, str]]:
    """Each usable tissue's rows in slide order, and the reason for each tissue that is not."""
    usable, skipped = {}, {}
    names = dict.fromkeys([*COHORT_COLUMNS, *settings.covariates, f"^{DONOR_GROUP}$"])
    columns = rows.select(*names).sort("tissue", "slide_id")
    for (tissue,), of_tissue in columns.partition_by("tissue", as_dict=True).items():
        if reason := obstacle(of_tissue, settings):
            skipped[str(tissue)] = reason
        else:
            usable[str(tissue)] = of_tissue
    return usable, skipped


def obstacle(rows: pl.DataFrame, settings: ClockSettings) -> str | None:
    donors = donor_groups(rows).unique()
    if len(donors) < settings.min_donors:
        joined = (
            " (those who share a slide count as one)" if len(donors) < rows["donor_id"].n_unique() else ""
        )
        return (
            f"{len(donors)} donors with an age and features{joined}, and a clock needs {settings.min_donors}"
        )
    if rows["age"].n_unique() == 1:
        return "all its donors have one age"
    largest_fold = (
        pl.Series(donor_folds(donors, settings.folds, settings.seed)).unique_counts().to_numpy().max()
    )
    if len(donors) - largest_fold < 2:
        return "nearly all its donors fall in one fold; choose another seed"
    return None
