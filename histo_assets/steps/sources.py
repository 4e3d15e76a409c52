"""The user's tables, read into typed Parquet. A file that the study lacks gives an empty table."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from histo_assets.sources import dbgap, gtex
from histo_assets.sources.metadata import METADATA_SCHEMA
from histo_assets.steps.inputs import read_study_metadata
from histo_assets.steps.step import Step, Work
from histo_assets.study import Study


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
        build=lambda work: work.write_table(read(path) if path else pl.DataFrame(schema=schema)),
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
            ],
            version=2,
            table="raw_slides",
            schema=METADATA_SCHEMA,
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
            "raw_exclusions",
            "sources",
            "The slides that study.toml excludes, with reasons.",
            build=_exclusions,
            deps=("raw_slides",),
            settings=lambda *_: study.exclude.model_dump(),
            table="raw_exclusions",
            schema={"slide_id": pl.String, "reason": pl.String},
        ),
    ]


def _slide_table(work: Work) -> None:
    metadata = read_study_metadata(work.workspace.study.inputs)
    work.write_table(metadata.rows.hstack(metadata.own.drop("slide_id")))
    work.facts["notes"] = metadata.kept


def _exclusions(work: Work) -> None:
    work.write_table(work.workspace.study.exclude.apply(work.read_table("raw_slides")))
