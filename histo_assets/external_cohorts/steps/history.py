"""Every score that a cohort was ever given. It cannot be made again, so it lives outside the artifacts."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from histo_assets.clocks.scoring import SCORES_SCHEMA
from histo_assets.engine.workspace import Workspace
from histo_assets.external_cohorts.steps.cohorts import Cohort
from histo_assets.store.atomic import atomic
from histo_assets.store.formats import VERSIONS, check_version

FROM_METADATA = ("donor_id", "age", "age_kind", "gap", "gap_adj", "gap_percentile")
"""Joined in later, so that an age can be added or corrected without scoring again."""

RECORD_SCHEMA = pl.Schema(
    {"score_id": pl.String, "clock": pl.String}
    | {name: kind for name, kind in SCORES_SCHEMA.items() if name not in FROM_METADATA}
    | {
        "training_tissues": pl.List(pl.String),
        "encoder": pl.String,
        "recipe_id": pl.String,
        "expectation": pl.String,
        "features": pl.List(pl.Float32),
        "scored_at": pl.Datetime("us", "UTC"),
        "format_version": pl.Int64,
    }
)


def _folder(workspace: Workspace, cohort: Cohort) -> Path:
    return workspace.study.folder / cohort.folder / "history"


def record_files(workspace: Workspace, cohort: Cohort) -> list[Path]:
    return sorted(_folder(workspace, cohort).glob("[!.]*.parquet"))


def is_recorded(workspace: Workspace, cohort: Cohort, score_id: str) -> bool:
    return (_folder(workspace, cohort) / f"{score_id}.parquet").exists()


def record(workspace: Workspace, cohort: Cohort, score: pl.DataFrame) -> None:
    """One row, written once: its `score_id` follows from the slide's contents, the clock and the sampling."""
    path = _folder(workspace, cohort) / f"{score['score_id'][0]}.parquet"
    if not path.exists():
        stamped = score.with_columns(scored_at=datetime.now(UTC), format_version=VERSIONS["scores"])
        with atomic(path) as draft:
            stamped.select(*RECORD_SCHEMA).cast(RECORD_SCHEMA).write_parquet(draft)


def read_history(workspace: Workspace, cohort: Cohort) -> pl.DataFrame:
    if not (files := record_files(workspace, cohort)):
        return RECORD_SCHEMA.to_frame()
    history = pl.scan_parquet(
        files,
        glob=False,
        hive_partitioning=False,
        schema=RECORD_SCHEMA,
        missing_columns="insert",
        extra_columns="ignore",
    ).collect()
    check_version("scores", history["format_version"].max(), files[0].parent)
    return history
