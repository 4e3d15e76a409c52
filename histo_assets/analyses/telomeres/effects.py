"""Do older-looking tissues have shorter telomeres?"""

from collections.abc import Sequence

import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.stats.covariates import COVARIATES
from histo_assets.stats.regression import associate, in_unit, slopes

TELOMERE_SCHEMA = effect_schema(
    {}, "sd", {"age_effect_sd": pl.Float64, "age_r": pl.Float64, "age_p": pl.Float64}
)


def with_telomeres(gaps: pl.DataFrame, telomeres: pl.DataFrame) -> pl.DataFrame:
    """`telomeres` is the table `tissue_telomeres`, which also has the tissue `systemic`."""
    lengths = telomeres.select("donor_id", "tissue", "telomere_z").drop_nulls()
    return gaps.join(lengths, on=["donor_id", "tissue"], maintain_order="left")


def telomere_effects(
    gaps: pl.DataFrame, telomeres: pl.DataFrame, min_donors: int = 100, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Standard deviations of telomere length for each year of gap, with those for a year of age beside."""

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if rows["donor_id"].n_unique() < min_donors:
            return None
        of_age = slopes(rows, "telomere_z", "age", covariates)
        return in_unit(associate(rows, "telomere_z", "gap_adj", covariates), "sd").with_columns(
            age_effect_sd=of_age["effect"], age_r=of_age["r"], age_p=of_age["p"]
        )

    return each_tissue(with_telomeres(gaps, telomeres), TELOMERE_SCHEMA, test)
