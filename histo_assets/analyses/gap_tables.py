"""Gaps tables: rows of `donor_id`, `tissue`, `age` and `gap_adj`, with any covariates and `slide_id`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.stats.covariates import COVARIATES, only_age, varying
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import EFFECT_SCHEMA, free_of, in_unit
from histo_assets.verdicts import holds, worst_verdict

SYSTEMIC = "systemic"
ABOUT_GAPS = dict.fromkeys(("age_kind", "verdict"), pl.String)
"""The last columns of a table of results: what its gaps were like."""
COVARIATE_SCHEMA = pl.Schema(
    dict.fromkeys(("sex", "batch", "cohort", "hardy_scale"), pl.String)
    | dict.fromkeys(("ischemic_minutes", "autolysis"), pl.Float64)
)

_AVERAGED = "^(gap_adj|plain_gap|expected_age|ischemic_minutes|autolysis)$"
_COMMONEST = "^(age|age_kind|sex|hardy_scale|cohort|batch)$"


def effect_schema(keys: Mapping[str, Any], unit: str, extras: Mapping[str, Any] | None = None) -> pl.Schema:
    """The columns of a table of effects: tissue, keys, the effect in its unit, extras and `ABOUT_GAPS`."""
    effect = in_unit(pl.DataFrame(schema=EFFECT_SCHEMA), unit).schema
    return pl.Schema({"tissue": pl.String, **keys, **effect, **(extras or {}), **ABOUT_GAPS})


def each_tissue(
    gaps: pl.DataFrame, schema: pl.Schema, test: Callable[[pl.DataFrame], pl.DataFrame | None]
) -> pl.DataFrame:
    """Stack `test` of each tissue's rows, with `q` over the whole stack.

    A row has the verdict of the tissue's clock, unless `test` gives it one.
    """
    tables = [pl.DataFrame(schema=schema)]
    for rows in gaps.sort("tissue", maintain_order=True).partition_by("tissue"):
        if (effects := test(rows)) is not None and len(effects):
            about = {
                "tissue": rows["tissue"][0],
                "age_kind": age_kind_of(rows) if "age_kind" in rows else None,
            }
            about |= {} if "verdict" in effects.columns else {"verdict": worst_verdict(rows)}
            labelled = effects.with_columns(**{name: pl.lit(value) for name, value in about.items()})
            tables.append(labelled.select(*schema).cast(schema))
    return with_q(pl.concat(tables))


def verdict_of_gap(rows: pl.DataFrame, measure: str) -> pl.Expr:
    """For a table whose column `measure` may be `age`, on which no clock bears."""
    return pl.when(pl.col(measure) != "age").then(pl.lit(worst_verdict(rows), pl.String)).alias("verdict")


def adjusted_gaps(gaps: pl.DataFrame, covariates: Sequence[str] = COVARIATES) -> pl.DataFrame:
    """With `gap_adj` free of the covariates within each tissue, and as it was in `plain_gap`.

    For work that pools tissues, each of which has its own batches, decay and response to them.
    """

    def adjusted(rows: pl.DataFrame) -> pl.DataFrame:
        used = varying(rows, covariates)
        return rows if used == only_age(used) else rows.with_columns(gap_adj=free_of(rows, "gap_adj", used))

    gaps = gaps.with_columns(plain_gap="gap_adj")
    return pl.concat([gaps.clear(), *map(adjusted, gaps.partition_by("tissue"))])


def donor_rows(gaps: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """One for each donor and value of the keys."""
    commonest = pl.col(_COMMONEST).drop_nulls().mode().min()
    return gaps.group_by("donor_id", *keys, maintain_order=True).agg(pl.col(_AVERAGED).mean(), commonest)


def systemic_gaps(gaps: pl.DataFrame, covariates: Sequence[str] = COVARIATES) -> pl.DataFrame:
    """Each donor's mean over their tissues whose clocks hold, as the tissue `systemic`."""
    tissues = donor_rows(adjusted_gaps(gaps.filter(holds(gaps)), covariates), "tissue")
    return donor_rows(tissues).with_columns(tissue=pl.lit(SYSTEMIC))


def large_tissues(gaps: pl.DataFrame, min_slides: int) -> pl.DataFrame:
    return gaps.filter(pl.len().over("tissue") >= min_slides)
