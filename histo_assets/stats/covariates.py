"""What associations adjust for, as the columns of a model."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.stats.linear_algebra import z_scores
from histo_assets.stats.splines import knots_for, most_terms, spline_terms

LINEAR_AGE = "linear_age"
"""In place of `age`, which is a curve."""
COVARIATES = ("age", "sex", "batch", "cohort", "hardy_scale", "ischemic_minutes", "autolysis")

_MOST_GRADES = 5


def column_of(covariate: str) -> str:
    return "age" if covariate == LINEAR_AGE else covariate


def without(covariates: Sequence[str], *columns: str) -> list[str]:
    return [name for name in covariates if column_of(name) not in columns]


def only_age(covariates: Sequence[str]) -> list[str]:
    return [name for name in covariates if column_of(name) == "age"]


def varying(rows: pl.DataFrame, covariates: Sequence[str]) -> list[str]:
    """Those that these rows can be adjusted for."""
    return [
        name
        for name in covariates
        if column_of(name) in rows.columns and rows[column_of(name)].n_unique() > 1
    ]


def covariate_matrix(rows: pl.DataFrame, covariates: Sequence[str], age_shift: float = 0) -> np.ndarray:
    """An intercept, a curve of age, scaled numbers, and a column for each category or grade.

    Missing values get a column of their own. `age_shift` gives the same model's columns at other ages.
    """
    columns = [np.ones((len(rows), 1))]
    for name in varying(rows, covariates):
        values = rows[column_of(name)]
        if name == "batch":
            columns.append(_one_hot(pl.Series(batch_numbers(rows))))
        elif column_of(name) == "age":
            ages = values.cast(pl.Float64).to_numpy()
            knots = knots_for(ages, most_terms(rows["donor_id"].n_unique()) if name == "age" else 1)
            columns += [np.nan_to_num(spline_terms(ages + age_shift, knots)), np.isnan(ages)[:, None]]
        elif values.dtype == pl.String or (name == "autolysis" and values.n_unique() <= _MOST_GRADES):
            columns.append(_one_hot(values))
        else:
            numbers = values.cast(pl.Float64).to_numpy()
            columns.append(np.column_stack([np.nan_to_num(z_scores(numbers)), np.isnan(numbers)]))
    return np.hstack(columns)


def batch_numbers(rows: pl.DataFrame) -> np.ndarray:
    """From 0. Slides without a batch count as one, with those of donors who are alone in theirs."""
    if "batch" not in rows.columns:
        return np.zeros(len(rows), int)
    shared = pl.when(pl.col("donor_id").n_unique().over("batch") > 1).then("batch").fill_null("")
    return rows.select(shared.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _one_hot(values: pl.Series) -> np.ndarray:
    levels = values.rank("dense").fill_null(0).to_numpy()
    return levels[:, None] == np.arange(1, levels.max() + 1)
