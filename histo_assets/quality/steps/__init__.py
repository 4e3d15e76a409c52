"""A row of quality control for every slide and every metadata row."""

import json
from typing import Any

import polars as pl

from histo_assets.clocks.steps.features import clock_features, read_slide_features
from histo_assets.encoders.steps.named import embedding_step
from histo_assets.engine.feature import Feature
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import SlideStatus, first_few
from histo_assets.quality.steps.report import quality_part
from histo_assets.quality.tissue_identity import suspected_organs
from histo_assets.slides.steps import SLIDE
from histo_assets.study import Study

_SCHEMA = pl.Schema(
    {
        "slide_id": pl.String,
        "tissue": pl.String,
        "status": pl.String,
        "reason": pl.String,
        "looks_like": pl.String,
        "mpp": pl.Float64,
        "tissue_area_mm2": pl.Float64,
        "n_tiles": pl.Int64,
        "n_dropped_tiles": pl.Int64,
        "blurred_share": pl.Float64,
        "ink_share": pl.Float64,
    }
)


def quality_steps(study: Study) -> list[Step]:
    stages = () if study.inputs.features else ("slide_mask", "slide_tiles", embedding_step(study))
    return [
        Step(
            "slide_qc",
            "cohort",
            "Each slide's status, area, tiles, blur and ink, and the organ it looks like if not its own.",
            build=_quality,
            deps=("slides",),
            optional_deps=(*stages, clock_features(study)),
            settings=lambda workspace, _: list(workspace.inputs.slide_files),
            table="slide_qc",
            schema=_SCHEMA,
            jobs=("fit_clocks",),
            reading="`statuses` counts the slides by status. Only those that are `ok` are used by clocks.",
            report_part=quality_part,
        )
    ]


def _quality(task: Task) -> None:
    workspace = task.workspace
    rows = _slide_rows(
        workspace, [name for name in task.step.optional_deps if workspace.steps[name].scope is SLIDE]
    )
    if workspace.stamps(source := clock_features(workspace.study)):
        features = read_slide_features(task)
        for slide_id in json.loads(task.input(source, ".offered.json").read_bytes()):
            rows.setdefault(slide_id, {"status": SlideStatus.OK.value})
        for slide_id, organ in suspected_organs(features).rows():
            rows[slide_id]["looks_like"] = organ
    listed = task.read_table("slides").select("slide_id", "tissue", "age", "exclusion_reason").rows()
    for slide_id in rows.keys() - {row[0] for row in listed}:
        rows[slide_id]["status"] = "no_metadata_row"
    for slide_id, tissue, age, excluded_for in listed:
        row = rows.setdefault(slide_id, {"status": "no_slide"})
        row["tissue"] = tissue
        if excluded_for:
            row |= {"status": "excluded", "reason": excluded_for}
        elif age is None and row["status"] == SlideStatus.OK:
            row["status"] = "no_age"
    table = pl.DataFrame([{"slide_id": name} | rows[name] for name in sorted(rows)], schema=_SCHEMA)
    task.write_table(table)
    task.details["statuses"] = dict(table["status"].value_counts().sort("status").rows())
    if odd := [
        f"{name} ({organ})" for name, organ in table.select("slide_id", "looks_like").drop_nulls().rows()
    ]:
        task.details["notes"] = [
            f"Slides that look like another organ, in slide_qc: {len(odd):,} ({first_few(odd)})"
        ]


def _slide_rows(workspace: Workspace, stages: list[str]) -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {key: {"status": "pending"} for key in workspace.inputs.slide_files}
    for stage in stages:
        for key, stamp in workspace.stamps(stage).items():
            rows[key] |= stamp.details | ({"status": SlideStatus.OK.value} if stage == stages[-1] else {})
        for key, stamp in workspace.stamps(stage, State.FAILED).items():
            status = stamp.details.get("status", "error")
            rows[key] |= {"status": status, "reason": str(stamp.error).removeprefix(f"{status}: ")}
    return {workspace.inputs.slide_files[key].slide_id: row for key, row in rows.items()}


FEATURES = [
    Feature("quality control", quality_steps, "studies"),
]
