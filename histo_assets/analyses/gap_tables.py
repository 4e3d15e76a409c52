"""Gaps tables: rows of `donor_id`, `tissue`, `age` and `gap_adj`, with any covariates and `slide_id`."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import EFFECT_SCHEMA, in_unit

SYSTEMIC = "systemic"
_DONOR_COLUMNS = ("age", "age_kind", "sex", "hardy_scale", "cohort")


def effect_schema(keys: Mapping[str, Any], unit: str, extras: Mapping[str, Any] | None = None) -> pl.Schema:
    """The columns of a table of effects: tissue, keys, the effect in its unit, extras and `age_kind`."""
    effect = in_unit(pl.DataFrame(schema=EFFECT_SCHEMA), unit).schema
    return pl.Schema({"tissue": pl.String, **keys, **effect, **(extras or {}), "age_kind": pl.String})


def each_tissue(
    gaps: pl.DataFrame, schema: pl.Schema, test: Callable[[pl.DataFrame], pl.DataFrame | None]
) -> pl.DataFrame:
    """Stack `test` of each tissue's rows, with `q` over the whole stack."""
    tables = [pl.DataFrame(schema=schema)]
    for rows in gaps.sort("tissue", maintain_order=True).partition_by("tissue"):
        if (effects := test(rows)) is not None and len(effects):
            age_kind = age_kind_of(rows) if "age_kind" in rows.columns else None
            labelled = effects.with_columns(tissue=pl.lit(rows["tissue"][0]), age_kind=pl.lit(age_kind))
            tables.append(labelled.select(*schema).cast(schema))
    return with_q(pl.concat(tables))


def systemic_gaps(gaps: pl.DataFrame) -> pl.DataFrame:
    """Each donor's mean over their tissues, as the tissue `systemic`."""

    def average(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
        return rows.group_by(keys, maintain_order=True).agg(
            pl.selectors.by_name("gap_adj", "ischemic_minutes", require_all=False).mean(),
            pl.selectors.by_name(*_DONOR_COLUMNS, require_all=False).first(),
        )

    return average(average(gaps, "donor_id", "tissue"), "donor_id").with_columns(tissue=pl.lit(SYSTEMIC))


def large_tissues(gaps: pl.DataFrame, min_slides: int) -> pl.DataFrame:
    return gaps.filter(pl.len().over("tissue") >= min_slides)
