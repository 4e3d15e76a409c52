"""How much of the agreement between blood and tissue is left once the circumstances of death are known?"""

from collections.abc import Sequence

import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.stats.covariates import COVARIATES
from histo_assets.stats.regression import associate, in_unit, slopes

AGREEMENT_SCHEMA = effect_schema({}, "years", {"unadjusted_r": pl.Float64})


def agreement(gaps: pl.DataFrame, covariates: Sequence[str] = COVARIATES) -> pl.DataFrame:
    """`tissue_gap` on `gap_adj`, the gap from blood. A slow death marks both, without any ageing."""

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        adjusted = associate(rows, "tissue_gap", "gap_adj", covariates)
        return in_unit(adjusted, "years").with_columns(
            unadjusted_r=slopes(rows, "plain_tissue_gap", "gap_adj", ())["r"]
        )

    return each_tissue(gaps, AGREEMENT_SCHEMA, test)
