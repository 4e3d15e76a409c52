"""Steps that ask the study's own question."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from histo_assets.analyses.gap_tables import COVARIATE_SCHEMA
from histo_assets.analyses.own_variables import answers
from histo_assets.analyses.own_variables.changes import CHANGES_SCHEMA, donor_changes
from histo_assets.analyses.own_variables.effects import EFFECTS_SCHEMA, untested_notes, variable_effects
from histo_assets.analyses.own_variables.question import Question, ask
from histo_assets.analyses.own_variables.survival import SURVIVAL_SCHEMA, followed_donors, survival_effects
from histo_assets.analyses.steps.frame import GROUP, JOBS, SECTION
from histo_assets.analyses.steps.survey import batch_columns, has_own_variables, has_repeat_biopsies
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.figures.effects import SIGNIFICANT_Q
from histo_assets.study import Study

VARIABLES_SHOWN = Shown(
    "Your variables",
    "Each effect is in years of age gap, per unit or against the reference level. Detectable is the smallest "
    "effect that these donors would show four times in five.",
    labels=("tissue", "variable", "level"),
    columns=("effect_years", "q", "detectable_years", "reference", "comparison", "n_donors"),
    order=("p",),
    axis="Years of age gap, per unit or against the reference",
    share=Sharing(("n_donors", "n_smaller_group")),
)
_KNOWN = list(dict.fromkeys([*AGE_GAPS_SCHEMA, *COVARIATE_SCHEMA, "organ", "visit"]))


def answer_step(
    name: str,
    description: str,
    schema: pl.Schema,
    answer: Callable[[Question], pl.DataFrame],
    write: Callable[[pl.DataFrame, Question, answers.PathFor], None],
    question_of: Callable[[Task], Question | None],
) -> Step:
    def build(task: Task) -> None:
        if (question := question_of(task)) is None:
            task.write_table(schema.to_frame())
            return
        task.write_table(table := answer(question))
        write(table, question, task.output)
        task.details["discoveries"] = int((table["q"] < SIGNIFICANT_Q).sum())
        if answer is variable_effects:
            task.details["notes"] = question.notes + untested_notes(question, table)

    return Step(
        name,
        GROUP,
        description,
        build=build,
        deps=("slide_ages",),
        settings=lambda workspace, _: [
            workspace.study.variables.model_dump(),
            workspace.study.analysis.adjust_for,
        ],
        table=name,
        schema=schema,
        stem=f"results/analyses/{name}",
        known_files=lambda _: [".parquet", ".csv", ".svg"],
    )


def _question(task: Task) -> Question | None:
    study, rows = task.workspace.study, task.read_table("slide_ages").sort("slide_id")
    if rows.is_empty():
        return None
    own = rows.drop(_KNOWN)
    return ask(rows.select(_KNOWN), own, batch_columns(study), study.variables, study.analysis.adjust_for)


def _variables(_study: Study) -> list[Step]:
    description = "How many years older a tissue looks with each of the metadata's other columns."
    step = answer_step(
        "variable_effects", description, EFFECTS_SCHEMA, variable_effects, answers.write_effects, _question
    )
    methods = (
        "The study's own variables were each related to the adjusted gap by least squares, given age and the "
        "covariates, with q values over all variables and tissues.",
    )
    return [replace(step, shown=(VARIABLES_SHOWN,), methods=methods)]


def _changes(_study: Study) -> list[Step]:
    description = (
        "How donors' age gaps change from their first biopsy to their last, overall and between groups."
    )
    step = answer_step(
        "donor_changes", description, CHANGES_SCHEMA, donor_changes, answers.write_changes, _question
    )
    shown = replace(
        VARIABLES_SHOWN,
        title="Repeat biopsies",
        reading=(
            "Right of zero, the tissue aged faster than the calendar, or faster than in the reference group."
        ),
        axis="Change in age gap (years)",
    )
    methods = (
        "Each donor's change in adjusted gap from first to last biopsy was tested against zero, and between "
        "groups given the interval and the covariates.",
    )
    return [replace(step, shown=(shown,), methods=methods)]


def _survival(_study: Study) -> list[Step]:
    step = answer_step(
        "survival_effects",
        "The hazard of the event for each five years of age gap, beyond age and sex.",
        SURVIVAL_SCHEMA,
        lambda question: survival_effects(followed_donors(question), question),
        answers.write_survival,
        _question,
    )
    shown = Shown(
        "Survival",
        "Above 1, donors whose tissue looks older had the event sooner. A small p for proportional hazards "
        "means that the ratio changes with time.",
        labels=("tissue",),
        columns=(
            "hazard_ratio",
            "per_years",
            "q",
            "detectable_hazard_ratio",
            "concordance_gain",
            "proportional_hazards_p",
            "n_events",
            "n_donors",
        ),
        order=("p",),
        share=Sharing(("n_events", "n_censored")),
    )
    methods = (
        "Time to the event was related to the adjusted gap by a Cox model with Efron's handling of ties, "
        "given age and sex and stratified by batch. Proportional hazards were tested on scaled Schoenfeld "
        "residuals.",
    )
    return [replace(step, shown=(shown,), methods=methods)]


def _feature(title: str, declare: Callable[[Study], list[Step]], need: Need, asset: str) -> Feature:
    return Feature(title, declare, "questions", SECTION, (need,), (asset,), JOBS)


FEATURES = [
    _feature(
        "your variables",
        _variables,
        Need(
            lambda study: study.variables.names or has_own_variables(study),
            "Add columns of your own to the metadata table.",
        ),
        "variable_effects",
    ),
    _feature(
        "repeat biopsies",
        _changes,
        Need(has_repeat_biopsies, "Give donors slides of several ages or visits."),
        "donor_changes",
    ),
    _feature(
        "survival",
        _survival,
        Need(lambda study: study.variables.survival, 'Set variables.survival = ["TIME", "EVENT"].'),
        "survival_effects",
    ),
]
