"""The other columns of a cohort's table, against its scores."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from histo_assets.analyses.own_variables.answers import write_effects
from histo_assets.analyses.own_variables.effects import EFFECTS_SCHEMA, variable_effects
from histo_assets.analyses.own_variables.joining import gaps_in_table, joined
from histo_assets.analyses.own_variables.question import Question, ask
from histo_assets.analyses.own_variables.settings import VariableSettings
from histo_assets.analyses.own_variables.steps import VARIABLES_SHOWN, answer_step
from histo_assets.engine.step import Step, Task
from histo_assets.errors import HistoError
from histo_assets.external_cohorts.steps.cohorts import Cohort
from histo_assets.tables.frames import frame_table
from histo_assets.tables.metadata import Metadata, load_metadata


def variable_steps(cohort: Cohort) -> list[Step]:
    # The step that scores the cohort names a fault of its table.
    with suppress(HistoError, OSError):
        if (table := _metadata(cohort)) and table.variables and table.rows["age"].count():
            return [_step(cohort)]
    return []


def _metadata(cohort: Cohort) -> Metadata | None:
    return (
        load_metadata(cohort.settings.metadata, (), cohort.settings.columns)
        if cohort.settings.metadata
        else None
    )


def _step(cohort: Cohort) -> Step:
    name, settings = f"{cohort.folder}/variable_effects", cohort.settings
    description = (
        f"How many years older the cohort {cohort.name} looks with each of its table's other columns."
    )
    return replace(
        answer_step(
            name, description, EFFECTS_SCHEMA, variable_effects, write_effects, partial(_question, cohort)
        ),
        group="external",
        deps=(cohort.table_step,),
        settings=lambda workspace, _: [
            workspace.file_digest(settings.metadata),
            settings.columns,
            workspace.study.analysis.adjust_for,
        ],
        table=None,
        stem=name,
        shown=(replace(VARIABLES_SHOWN, title=f"Variables of the cohort {cohort.name}"),),
    )


def _question(cohort: Cohort, task: Task) -> Question | None:
    scores = pl.read_parquet(task.input(cohort.table_step, "tables/scores.parquet"), glob=False)
    scores = scores.filter("is_latest", pl.col("gap").is_not_null())
    if scores.is_empty() or not (table := _metadata(cohort)):
        return None
    rows, own, _ = joined(gaps_in_table(frame_table(scores, "The scores")), table)
    return ask(rows, own, table.batch_columns, VariableSettings(), task.workspace.study.analysis.adjust_for)
