"""Could the time between death and fixation be passing for age?"""

from collections.abc import Sequence

import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema, verdict_of_gap
from histo_assets.stats.covariates import COVARIATES, without
from histo_assets.stats.multiple_testing import with_q_within
from histo_assets.stats.regression import associate, in_unit

ISCHEMIA_SCHEMA = effect_schema(
    {"measure": pl.String}, "years", dict.fromkeys(("age_percent", "ischemic_percent"), pl.Float64)
)
_MINUTES = "ischemic_minutes"


def ischemic_effects(
    gaps: pl.DataFrame, variance: pl.DataFrame, min_donors: int = 20, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Years of `age`, and of `gap_adj`, for each hour of ischemic time.

    Beside them, from the table `variance_explained`, the features' variance that each of the two explains.
    """
    others = without(covariates, _MINUTES)

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if rows["donor_id"].n_unique() < min_donors:
            return None
        percent = dict(variance.filter(tissue=rows["tissue"][0])["factor", "percent"].rows())
        hours = rows[_MINUTES].to_numpy() / 60
        # Age goes unadjusted: a clock can learn ischemic time for age whatever ties the two together.
        effects = pl.concat([associate(rows, "age", hours, ()), associate(rows, "gap_adj", hours, others)])
        return (
            in_unit(effects, "years")
            .with_columns(
                measure=pl.Series(["age", "gap_adj"]),
                age_percent=percent.get("age"),
                ischemic_percent=percent.get(_MINUTES),
            )
            .with_columns(verdict_of_gap(rows, "measure"))
            .drop_nulls("p")
        )

    return with_q_within("measure", each_tissue(gaps.drop_nulls(_MINUTES), ISCHEMIA_SCHEMA, test))
