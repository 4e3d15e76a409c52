"""Do tissues look older where the pathologist saw disease, or in donors with more of it?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.stats.covariates import COVARIATES
from histo_assets.stats.ratios import ratio_schema, ratios_per_sd
from histo_assets.stats.regression import associate, in_unit, slopes

PATHOLOGY_SCHEMA = effect_schema(
    {"category": pl.String, "n_cases": pl.Int64}, "years", {"age_r": pl.Float64, **ratio_schema("odds")}
)
BURDEN_SCHEMA = effect_schema({"measure": pl.String}, "years", ratio_schema("rate"))


def pathology_effects(
    gaps: pl.DataFrame, pathology: pl.DataFrame, min_cases: int = 10, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """How many years older each tissue looks with each category than without it.

    `pathology` is the table `slide_pathology`. Gaps without `slide_id` join it by donor and tissue.
    """
    keys = ["slide_id"] if "slide_id" in gaps.columns else ["donor_id", "tissue"]
    findings = pathology.group_by(keys).agg(found=pl.col("category").drop_nulls())

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        found = rows["found"].to_list()
        categories = sorted(set().union(*found))
        flags = np.array([[name in on_slide for name in categories] for on_slide in found], dtype=float)
        return flag_effects(rows, categories, flags, min_cases, covariates)

    return each_tissue(gaps.join(findings, on=keys, maintain_order="left"), PATHOLOGY_SCHEMA, test)


def flag_effects(
    rows: pl.DataFrame, names: Sequence[str], flags: np.ndarray, min_cases: int, covariates: Sequence[str]
) -> pl.DataFrame:
    """One tissue's gaps against each 0/1 column that enough donors have and enough donors lack."""
    enough = (count_donors(rows, flags == 1) >= min_cases) & (count_donors(rows, flags == 0) >= min_cases)
    flags = flags[:, enough]
    return (
        in_unit(associate(rows, "gap_adj", flags, covariates), "years")
        .with_columns(
            *ratios_per_sd(rows, flags, "odds", covariates),
            category=pl.Series(names, dtype=pl.String).filter(pl.Series(enough)),
            n_cases=(flags == 1).sum(axis=0),
            age_r=slopes(rows, "age", flags, ())["r"],
        )
        .drop_nulls("p")
    )


def count_donors(rows: pl.DataFrame, chosen: np.ndarray) -> np.ndarray:
    """For each column, the donors with a chosen row."""
    donors = rows["donor_id"].rank("dense").to_numpy()
    return np.array([len(np.unique(donors[column])) for column in chosen.T], dtype=np.int64)


def burden_effects(
    gaps: pl.DataFrame, burden: pl.DataFrame, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Years of gap for each unit of a donor's burden.

    `burden` has `donor_id`, `measure` and `value`, as `pathology_burden` and `comorbidity_counts` do.
    """
    measures = burden["measure"].unique().sort().to_list()
    wide = burden.pivot("measure", index="donor_id", values="value")

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        values = rows.select(measures).cast(pl.Float64).to_numpy()
        counts = np.where([name.endswith("_count") for name in measures], values, np.nan)
        effects = in_unit(associate(rows, "gap_adj", values, covariates), "years")
        ratios = ratios_per_sd(rows, counts, "rate", covariates)
        return effects.with_columns(*ratios, measure=pl.Series(measures)).drop_nulls("p")

    return each_tissue(gaps.join(wide, on="donor_id", maintain_order="left"), BURDEN_SCHEMA, test)
