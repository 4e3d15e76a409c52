"""Does a tissue look older in men than in women of the same age?"""

from collections.abc import Sequence

import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.stats.covariates import COVARIATES, without
from histo_assets.stats.regression import associate, in_unit

SEX_SCHEMA = effect_schema({}, "years", {"n_women": pl.Int64})


def sex_differences(
    gaps: pl.DataFrame, min_donors: int, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Years of `gap_adj`, men minus women, in tissues with `min_donors` of each."""
    others = without(covariates, "sex")

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        men, women = (rows.filter(sex=sex)["donor_id"].n_unique() for sex in ("male", "female"))
        if min(men, women) < min_donors:
            return None
        effects = associate(rows.with_columns(is_male=pl.col("sex") == "male"), "gap_adj", "is_male", others)
        return in_unit(effects, "years").with_columns(n_women=women).drop_nulls("p")

    return each_tissue(gaps, SEX_SCHEMA, test)
