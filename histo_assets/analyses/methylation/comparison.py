"""Do histology and methylation agree on who looks older, and which of them follows outcomes better?"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.stats.covariates import COVARIATES, covariate_matrix
from histo_assets.stats.linear_algebra import orthonormal_basis, residuals, z_scores
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import associate, in_unit, slopes

HISTOLOGY, POOLED = "histology", "pooled"
_SIDES = (HISTOLOGY, "methylation")
AGREEMENT_SCHEMA = effect_schema({"clock": pl.String}, "sd", {"prediction_r": pl.Float64})
OUTCOMES_SCHEMA = effect_schema(dict.fromkeys(("kind", "outcome", "clock"), pl.String), "sd")

OutcomeTest = Callable[[pl.DataFrame], pl.DataFrame]
"""Takes a gaps table, and gives a table of effects with the column `outcome`."""


def paired_gaps(gaps: pl.DataFrame, methylation: pl.DataFrame, min_donors: int) -> pl.DataFrame:
    """Slides x clocks, with `histology_z` and `methylation_z`: both gaps free of age within the tissue.

    A clock's output is regressed on age, never subtracted from it, as not every clock predicts years.
    """
    joined = gaps.join(methylation.drop_nulls("value"), on=["donor_id", "tissue"], maintain_order="left")
    joined = joined.with_columns(
        histology_z=0.0, methylation_z=0.0, histology_trend=0.0, methylation_trend=0.0
    ).sort("clock", maintain_order=True)
    parts = [joined.clear()]
    for rows in joined.partition_by("tissue", "clock"):
        if rows["donor_id"].n_unique() >= min_donors and rows["value"].n_unique() > 1:
            basis = orthonormal_basis(covariate_matrix(rows, ["age"]))
            both = rows.select(
                pl.col("gap_adj") + rows.get_column("expected_age", default=0), "value"
            ).to_numpy()
            free = residuals(both, basis)
            z, trend = z_scores(free), (both - free) / np.maximum(free.std(axis=0, ddof=1), 1e-12)
            sides = {"histology_z": z[:, 0], "histology_trend": trend[:, 0]}
            parts.append(rows.with_columns(**sides, methylation_z=z[:, 1], methylation_trend=trend[:, 1]))
    return pl.concat(parts)


def methylation_agreement(paired: pl.DataFrame, covariates: Sequence[str] = COVARIATES) -> pl.DataFrame:
    """SDs of methylation gap for an SD of histology gap. `prediction_r` is high merely through age."""

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        # With their trends, by which the regression can tell what they share through an age bracket.
        rows = rows.with_columns(pl.col(f"{side}_z") + pl.col(f"{side}_trend") for side in _SIDES)
        return pl.concat(
            in_unit(associate(of_clock, "methylation_z", "histology_z", covariates), "sd").with_columns(
                clock=of_clock["clock"][:1],
                prediction_r=slopes(of_clock, "value", "predicted_age", ())["r"],
            )
            for of_clock in rows.partition_by("clock")
        )

    return each_tissue(paired, AGREEMENT_SCHEMA, test)


def outcomes_by_clock(paired: pl.DataFrame, tests: Mapping[str, OutcomeTest]) -> pl.DataFrame:
    """Each kind of outcome against each clock's standardised gap, and histology's on the same slides."""
    tables = [pl.DataFrame(schema=OUTCOMES_SCHEMA)]
    paired = paired.with_columns(histology_verdict=paired.get_column("verdict", default=None))
    sides = {
        of_clock["clock"][0]: of_clock.with_columns(
            gap_adj="methylation_z", expected_age="methylation_trend", verdict=None
        )
        for of_clock in paired.partition_by("clock")
    }
    if sides:
        sides[HISTOLOGY] = max(sides.values(), key=len).with_columns(
            gap_adj="histology_z", expected_age="histology_trend", verdict="histology_verdict"
        )
    for clock, gaps in sides.items():
        for kind, test in tests.items():
            effects = test(gaps).rename(lambda name: name.replace("_years", "_sd"))
            tables.append(
                effects.with_columns(kind=pl.lit(kind), clock=pl.lit(clock)).select(*OUTCOMES_SCHEMA)
            )
    return with_q(pl.concat(tables))
