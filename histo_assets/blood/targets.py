"""What blood models predict: each tissue's age gap, and the donor's mean over tissues."""

from collections.abc import Collection

import polars as pl

from histo_assets.analyses.gap_tables import SYSTEMIC, systemic_gaps
from histo_assets.blood.settings import BloodSettings
from histo_assets.errors import HistoError

TARGETS_SCHEMA = pl.Schema(
    {
        "tissue": pl.String,
        "donor_id": pl.String,
        "age": pl.Float64,
        "age_kind": pl.String,
        "tissue_gap": pl.Float64,
        "n_tissues": pl.Int64,
    }
)


def blood_targets(
    age_gaps: pl.DataFrame, donors: Collection[str], settings: BloodSettings
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each target and donor with blood, and the targets that have too few such donors."""
    if (age_gaps["tissue"] == SYSTEMIC).any():
        raise HistoError(f"A tissue is named {SYSTEMIC!r}, as is the mean over tissues. Rename it.")
    gaps = age_gaps.filter(pl.col("donor_id").is_in(list(donors)))
    tissues = gaps.group_by("tissue", "donor_id", maintain_order=True).agg(
        pl.col("age", "age_kind").first(), pl.col("gap_adj").mean(), n_tissues=1
    )
    systemic = (
        systemic_gaps(gaps)
        .join(tissues.group_by("donor_id").len("n_tissues"), on="donor_id")
        .filter(pl.col("n_tissues") >= settings.min_tissues)
    )
    targets = (
        pl.concat([tissues, systemic], how="diagonal_relaxed")
        .rename({"gap_adj": "tissue_gap"})
        .select(*TARGETS_SCHEMA)
        .cast(TARGETS_SCHEMA)
        .filter(pl.len().over("tissue") >= settings.min_donors)
        .sort("tissue", "donor_id")
    )
    return targets, sorted({*age_gaps["tissue"], SYSTEMIC} - set(targets["tissue"]))
