"""Split a study's slides into the tissues that can have a clock."""

import polars as pl

from histo_assets.clocks.folds import DONOR_GROUP, donor_folds, donor_groups
from histo_assets.clocks.settings import ClockSettings

COHORT_COLUMNS = ("slide_id", "donor_id", "tissue", "age", "age_kind")


def split_by_tissue(
    rows: pl.DataFrame, settings: ClockSettings
) -> tuple[dict[str, pl.DataFrame], dict[str, str]]:
    """Each usable tissue's rows in slide order, and the reason for each tissue that is not."""
    usable, skipped = {}, {}
    names = dict.fromkeys([*COHORT_COLUMNS, *settings.covariates, f"^{DONOR_GROUP}$"])
    columns = rows.select(*names).sort("tissue", "slide_id")
    for (tissue,), own in columns.partition_by("tissue", as_dict=True).items():
        if reason := obstacle(own, settings):
            skipped[str(tissue)] = reason
        else:
            usable[str(tissue)] = own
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


def age_kind_of(rows: pl.DataFrame) -> str:
    """`exact`, `bracket_midpoint` and so on, joined by `+` where the rows mix them."""
    return "+".join(sorted(rows["age_kind"].drop_nulls().unique()))


def age_caveat(age_kind: str) -> str | None:
    stand_ins = {
        "bracket_midpoint": "midpoints of age brackets",
        "lower_bound": "lower bounds, such as 90 for 90+",
    }
    used = [words for kind, words in stand_ins.items() if kind in age_kind]
    if not used:
        return None
    return f"{'Some ages' if 'exact' in age_kind else 'Ages'} are {' or '.join(used)}, not exact ages."
