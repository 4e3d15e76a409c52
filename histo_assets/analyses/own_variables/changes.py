"""Repeat biopsies: how a donor's gap changes, and whether groups differ in that."""

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import each_tissue
from histo_assets.analyses.own_variables.effects import (
    EFFECTS_SCHEMA,
    MIN_CASES,
    WITHIN,
    as_rows,
    between_donors,
    by_covariates,
    values_of,
)
from histo_assets.analyses.own_variables.question import Question
from histo_assets.analyses.own_variables.words import ranks_of
from histo_assets.stats.covariates import covariate_matrix, varying
from histo_assets.stats.linear_algebra import donor_means
from histo_assets.stats.regression import t_tests
from histo_assets.stats.within_donors import within_slope

EVERYONE = "all donors"
CHANGES_SCHEMA = pl.Schema([*EFFECTS_SCHEMA.items(), ("mean_interval_years", pl.Float64())])

_INTERVAL = "interval"


def first_and_last(rows: pl.DataFrame) -> pl.DataFrame:
    """The slides of each donor's first and last biopsy, with `is_last`.

    Age orders them, and then the visit.
    """
    visits = rows.get_column("visit", default=pl.Series([None] * len(rows), dtype=pl.String))
    ranks = ranks_of(visits.drop_nulls().unique().to_list())
    order = (
        visits.replace_strict(ranks, return_dtype=pl.Float64)
        if ranks
        else visits.str.extract(r"(\d+)").cast(pl.Float64)
    )
    turn = pl.struct("age", "visit_order").rank("dense").over("donor_id")
    turns = rows.with_columns(visit_order=order.fill_null(0)).with_columns(turn=turn)
    last = pl.col("turn").max().over("donor_id")
    return (
        turns.filter(last > 1)
        .with_columns(is_last=pl.col("turn") == last)
        .filter(pl.col("is_last") | (pl.col("turn") == 1))
    )


def donor_changes(question: Question) -> pl.DataFrame:
    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if (ends := first_and_last(rows))["donor_id"].n_unique() <= MIN_CASES:
            return None
        donors, tables = changes_of(ends), [_mean_change(ends)]
        for covariates, tested in by_covariates(question, donors):
            values = _group_values(ends, values_of(tested, ends))
            tables.append(
                between_donors(donors, "change", values, tested, covariates + varying(donors, [_INTERVAL]))
            )
        return pl.concat(tables).with_columns(mean_interval_years=donors[_INTERVAL].mean())

    return each_tissue(question.gaps, CHANGES_SCHEMA, test)


def changes_of(ends: pl.DataFrame) -> pl.DataFrame:
    """A row for each donor, in order, with their covariates at the first biopsy.

    A batch is a pair of batches.
    """

    def change(name: str) -> pl.Expr:
        return pl.col(name).filter("is_last").mean() - pl.col(name).filter(~pl.col("is_last")).mean()

    batches = pl.col("^batch$").fill_null("")
    donors = ends.sort("donor_id", "is_last", "slide_id").group_by("donor_id", maintain_order=True)
    return donors.agg(
        pl.exclude("batch").first(),
        batches.first() + " to " + batches.last(),
        change("gap_adj").alias("change"),
        change("age").round(6).alias(_INTERVAL),
    )


def _group_values(ends: pl.DataFrame, values: np.ndarray) -> np.ndarray:
    """A donor's value is that at the first biopsy, or else at the last.

    Those who change level are in no group.
    """
    donors, is_last = ends["donor_id"].to_numpy(), ends["is_last"].to_numpy()
    first, last = (donor_means(values[chosen], donors[chosen]) for chosen in (~is_last, is_last))
    is_level = np.isin(np.nan_to_num(values), (0, 1)).all(axis=0)
    return np.where(is_level & (np.abs(first - last) > 0), np.nan, np.where(np.isnan(first), last, first))


def _mean_change(ends: pl.DataFrame) -> pl.DataFrame:
    gaps, is_last = ends["gap_adj"].to_numpy(), ends["is_last"].to_numpy().astype(float)
    donors, handling = ends["donor_id"].to_numpy(), varying(ends, ["batch", "ischemic_minutes", "autolysis"])
    n_donors = ends["donor_id"].n_unique()

    def fitted(covariates: list[str]) -> pl.DataFrame:
        slope, se, freedom = within_slope(gaps, is_last, covariate_matrix(ends, covariates), donors)
        return t_tests(*np.array([[slope], [se], [np.nan], [freedom], [n_donors]]))

    about = {"variable": EVERYONE, "level": "last biopsy", "reference": "first biopsy", "comparison": WITHIN}
    about_rows = pl.DataFrame([about]).with_columns(kind=None, n_smaller_group=n_donors, variable_sd=None)
    return as_rows(about_rows, fitted(handling), fitted([]), ["donor", *handling])
