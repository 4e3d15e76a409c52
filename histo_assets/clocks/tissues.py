"""Split a study's slides into the tissues that can have a clock."""

from dataclasses import dataclass

import polars as pl

from histo_assets.clocks.controls import IN_TRAINING, training_rows
from histo_assets.clocks.leaks import without_leaks
from histo_assets.clocks.settings import ClockSettings
from histo_assets.stats.folds import DONOR_GROUP, donor_folds, donor_groups
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.handling import joined_batches

COHORT_COLUMNS = ("slide_id", "donor_id", "tissue", "age", "age_kind")


@dataclass(frozen=True)
class Training:
    rows: pl.DataFrame
    """Of every tissue."""
    usable: dict[str, pl.DataFrame]
    skipped: dict[str, str]
    notes: list[str]


def choose_training(features: SlideFeatures, rows: pl.DataFrame, settings: ClockSettings) -> Training:
    """From the slides that have an age and features and are not excluded, in a study or without one."""
    if "scanner" in features.obs.columns:
        scanners = features.obs["scanner"].cast(pl.String)[features.rows_of(rows["slide_id"])]
        rows = rows.with_columns(scanner=scanners).with_columns(joined_batches("batch", "scanner"))
    rows, notes = without_leaks(features, rows)
    usable, skipped = split_by_tissue(rows, settings)
    return Training(
        rows, usable, skipped, notes + [f"No clock for {name}: {why}" for name, why in skipped.items()]
    )


def split_by_tissue(
    rows: pl.DataFrame, settings: ClockSettings
) -> tuple[dict[str, pl.DataFrame], dict[str, str]]:
    """Each usable tissue's rows in slide order, controls or not, and why each other tissue is not usable."""
    usable, skipped = {}, {}
    names = dict.fromkeys([*COHORT_COLUMNS, *settings.covariates, f"^({DONOR_GROUP}|batch|{IN_TRAINING})$"])
    columns = rows.select(*names).sort("tissue", "slide_id")
    for (tissue,), of_tissue in columns.partition_by("tissue", as_dict=True).items():
        if reason := obstacle(training_rows(of_tissue), settings):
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
            f"{len(donors)} {'control ' * bool(settings.controls)}donors with an age and features{joined}, "
            f"and a clock needs {settings.min_donors}"
        )
    if rows["age"].n_unique() == 1:
        return "all its donors have one age"
    largest_fold = (
        pl.Series(donor_folds(donors, settings.folds, settings.seed)).unique_counts().to_numpy().max()
    )
    if len(donors) - largest_fold < 2:
        return "nearly all its donors fall in one fold; choose another seed"
    return None
