"""The user's tables, read into typed Parquet. A file that the study lacks gives an empty table."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from histo_assets.donors import dbgap, gtex
from histo_assets.donors.sample_handling import HANDLING_SCHEMA, slide_handling
from histo_assets.donors.steps.report import cohort_part
from histo_assets.engine.feature import Feature
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import first_few
from histo_assets.study import Inputs, Study
from histo_assets.tables.metadata import METADATA_SCHEMA, Metadata, load_metadata


def source_step(
    name: str,
    description: str,
    path: Path | None,
    read: Callable[[Path], pl.DataFrame],
    schema: Mapping[str, Any],
) -> Step:
    return Step(
        name,
        "sources",
        description,
        build=lambda task: task.write_table(read(path) if path else pl.DataFrame(schema=schema)),
        settings=lambda workspace, _: [workspace.file_digest(path), None],
        table=name,
        schema=schema,
    )


def source_steps(study: Study) -> list[Step]:
    inputs = study.inputs
    return [
        Step(
            "raw_slides",
            "sources",
            "The metadata table: a row for each slide, with the columns of your own last.",
            build=_slide_table,
            # Without phenotypes, the table must have ages of its own.
            settings=lambda workspace, _: [
                workspace.file_digest(inputs.metadata),
                bool(inputs.open_phenotypes or inputs.dbgap_phenotypes),
                inputs.columns,
            ],
            version=4,
            table="raw_slides",
            schema=METADATA_SCHEMA,
            report_part=cohort_part,
            notes=_ageless,
        ),
        source_step(
            "raw_open_phenotypes",
            "GTEx's open phenotypes: sex, age bracket and Hardy scale.",
            inputs.open_phenotypes,
            gtex.read_open_phenotypes,
            gtex.OPEN_PHENOTYPES_SCHEMA,
        ),
        source_step(
            "raw_dbgap_values",
            "The dbGaP phenotype file, a row for each donor and variable. Protected.",
            inputs.dbgap_phenotypes,
            dbgap.read_values,
            dbgap.VALUES_SCHEMA,
        ),
        source_step(
            "raw_dbgap_variables",
            "The variables of the dbGaP dictionary.",
            inputs.dbgap_dictionary,
            lambda path: dbgap.read_dictionary(path)[0],
            dbgap.VARIABLES_SCHEMA,
        ),
        source_step(
            "raw_dbgap_codes",
            "Each dbGaP variable's codes, and which of them mean missing.",
            inputs.dbgap_dictionary,
            lambda path: dbgap.read_dictionary(path)[1],
            dbgap.CODES_SCHEMA,
        ),
        Step(
            "raw_sample_handling",
            "sources",
            "Each slide's centre, ischemic time and autolysis, from GTEx's open sample attributes.",
            build=_handling,
            deps=("raw_slides",),
            settings=lambda workspace, _: workspace.file_digest(inputs.sample_attributes),
            table="raw_sample_handling",
            schema=HANDLING_SCHEMA,
        ),
        Step(
            "raw_exclusions",
            "sources",
            "The slides that study.toml excludes, with reasons.",
            build=_exclusions,
            deps=("raw_slides",),
            settings=lambda *_: study.exclude.model_dump(),
            table="raw_exclusions",
            schema={"slide_id": pl.String, "reason": pl.String},
            notes=_excluded,
        ),
    ]


def is_protected(workspace: Workspace) -> bool:
    """GTEx's exact ages come from dbGaP, also when they were copied into the metadata."""
    if workspace.study.inputs.dbgap_phenotypes:
        return True
    metadata = workspace.inputs.metadata
    return gtex.is_gtex(metadata) and (metadata["age_kind"] == "exact").any()


def _slide_table(task: Task) -> None:
    metadata = read_study_metadata(task.workspace.study.inputs)
    task.write_table(metadata.every_column)
    task.details["notes"] = metadata.kept


def _handling(task: Task) -> None:
    path = task.workspace.study.inputs.sample_attributes
    task.write_table(
        slide_handling(path, task.read_table("raw_slides")) if path else HANDLING_SCHEMA.to_frame()
    )


def _exclusions(task: Task) -> None:
    task.write_table(task.workspace.study.exclude.apply(task.read_table("raw_slides")))


def read_study_metadata(inputs: Inputs) -> Metadata:
    has_other_ages = inputs.open_phenotypes or inputs.dbgap_phenotypes
    required = ["donor_id", "tissue", *([] if has_other_ages else ["age"])]
    return load_metadata(inputs.metadata, required, inputs.columns)


def _ageless(workspace: Workspace) -> list[str]:
    slides = workspace.read_table("slides")
    if slides.width and (ageless := slides.filter(pl.col("age").is_null())["slide_id"].to_list()):
        return [f"Rows without an age, which no clock uses: {len(ageless):,} ({first_few(ageless)})"]
    return []


def _excluded(workspace: Workspace) -> list[str]:
    exclude, lines = workspace.study.exclude, []
    if excluded := exclude.apply(workspace.inputs.metadata)["slide_id"].to_list():
        lines.append(f"Rows excluded by study.toml: {len(excluded):,} ({first_few(excluded)})")
    if unknown := exclude.unmatched(workspace.inputs.metadata):
        lines.append(f"Exclusions that match no row: {first_few(unknown)}")
    return lines


FEATURES = [
    Feature("tables", source_steps, "tables"),
]
