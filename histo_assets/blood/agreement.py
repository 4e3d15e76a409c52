"""How much of the agreement between blood and tissue is left once the circumstances of death are known?"""

import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.stats.regression import COVARIATES, associate, in_unit

AGREEMENT_SCHEMA = effect_schema({}, "years", {"unadjusted_r": pl.Float64})


def agreement(gaps: pl.DataFrame) -> pl.DataFrame:
    """`tissue_gap` on `gap_adj`, the gap from blood. A slow death marks both, without any ageing."""

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        adjusted = associate(rows, "tissue_gap", "gap_adj", (*COVARIATES, "hardy_scale"))
        return in_unit(adjusted, "years").with_columns(
            unadjusted_r=associate(rows, "tissue_gap", "gap_adj", ())["r"]
        )

    return each_tissue(gaps, AGREEMENT_SCHEMA, test)
