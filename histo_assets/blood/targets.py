"""What blood models predict: each tissue's age gap, and the donor's mean over tissues."""

from collections.abc import Collection, Sequence

import polars as pl

from histo_assets.analyses.gap_tables import (
    COVARIATE_SCHEMA,
    SYSTEMIC,
    adjusted_gaps,
    donor_rows,
    systemic_gaps,
)
from histo_assets.blood.settings import BloodSettings
from histo_assets.errors import HistoError
from histo_assets.stats.covariates import COVARIATES
from histo_assets.verdicts import holds

GAP_COLUMNS = pl.Schema(
    {
        "tissue": pl.String,
        "donor_id": pl.String,
        "age": pl.Float64,
        "age_kind": pl.String,
        "tissue_gap": pl.Float64,
        "n_tissues": pl.Int64,
    }
)
TARGETS_SCHEMA = pl.Schema([*GAP_COLUMNS.items(), ("plain_gap", pl.Float64()), *COVARIATE_SCHEMA.items()])


def blood_targets(
    age_gaps: pl.DataFrame,
    donors: Collection[str],
    settings: BloodSettings,
    covariates: Sequence[str] = COVARIATES,
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each target and donor with blood, and the targets that have too few such donors.

    `tissue_gap` is free of the covariates, and `plain_gap` is not. Only clocks that hold give targets.
    """
    if (age_gaps["tissue"] == SYSTEMIC).any():
        raise HistoError(f"A tissue is named {SYSTEMIC!r}, as is the mean over tissues. Rename it.")
    gaps = age_gaps.filter(holds(age_gaps))
    tissues = donor_rows(adjusted_gaps(gaps, covariates), "tissue").with_columns(n_tissues=1)
    systemic = (
        systemic_gaps(gaps, covariates)
        .join(tissues.group_by("donor_id").len("n_tissues"), on="donor_id")
        .filter(pl.col("n_tissues") >= settings.min_tissues)
    )
    targets = (
        pl.concat([TARGETS_SCHEMA.to_frame().drop("tissue_gap"), tissues, systemic], how="diagonal_relaxed")
        .rename({"gap_adj": "tissue_gap"})
        .select(*TARGETS_SCHEMA)
        .cast(TARGETS_SCHEMA)
        .filter(pl.col("donor_id").is_in(list(donors)))
        .filter(pl.len().over("tissue") >= settings.min_donors)
        .sort("tissue", "donor_id")
    )
    return targets, sorted({*gaps["tissue"], SYSTEMIC} - set(targets["tissue"]))
