"""Covariates as extra feature columns: the paper's joint design."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.errors import HistoError
from histo_assets.store.digests import digest
from histo_assets.tables.column_names import naming_advice

Levels = dict[str, list[str] | None]
"""Digests of each covariate's categories, since dbGaP's text stays out of clock files. None for a number."""


def find_levels(rows: pl.DataFrame, covariates: Sequence[str]) -> Levels:
    require_covariates(rows, covariates)
    return {
        name: list(map(digest, sorted(rows[name].drop_nulls().unique())))
        if rows.schema[name] == pl.String
        else None
        for name in covariates
    }


def covariate_columns(rows: pl.DataFrame, levels: Levels) -> np.ndarray:
    """Full one-hot columns for categories. A missing value is NaN, and takes the training mean."""
    columns: list[pl.Series] = []
    for name, categories in levels.items():
        if categories is None:
            columns.append(rows[name])
        else:
            digests = pl.Series([text and digest(text) for text in rows[name]], dtype=pl.String)
            columns += [digests == category for category in categories]
    arrays = [column.cast(pl.Float64).to_numpy() for column in columns]
    return np.column_stack(arrays) if arrays else np.empty((len(rows), 0))


def require_covariates(rows: pl.DataFrame, covariates: Sequence[str]) -> None:
    if absent := [name for name in covariates if name not in rows.columns or rows[name].is_null().all()]:
        raise HistoError(
            f"This clock uses the covariates {', '.join(absent)}, which the metadata does not give. "
            + naming_advice(absent[0])
        )
