"""Which slides a clock learns from, where it is to learn from controls alone."""

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.column_lookup import column_named

IN_TRAINING = "in_training"


def with_controls(rows: pl.DataFrame, metadata: pl.DataFrame, controls: str | None) -> pl.DataFrame:
    """`controls` is `COLUMN=VALUE`, or several values with commas, of the slides' `metadata`."""
    if controls is None:
        return rows
    header, _, listed = controls.partition("=")
    cells = metadata[column_named(metadata, header.strip())].cast(pl.String)
    folded = cells.str.to_lowercase().str.strip_suffix(".0")
    wanted = [value.strip().lower() for value in listed.split(",")]
    if absent := [value for value in wanted if value not in folded]:
        raise HistoError(
            f"No slide has {first_few(absent)} in the column {header.strip()!r}, so those are no controls."
        )
    return rows.with_columns(
        pl.col("slide_id")
        .is_in(metadata["slide_id"].filter(folded.is_in(wanted)).to_list())
        .alias(IN_TRAINING)
    )


def training_rows(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(IN_TRAINING) if IN_TRAINING in rows.columns else rows
