"""Named jobs for the common intents.

An asset job would put the slide stages in one run, where a bad slide strands its batch, and it cannot span
slides and tissues. So each job plans as `histo run` does, and has a run of assets launched for each batch.
"""

from dataclasses import dataclass

import dagster as dg

from histo_assets.defs.naming import Naming
from histo_assets.defs.resources import StudyResource
from histo_assets.defs.running import run_steps
from histo_assets.engine.faults import plain_errors
from histo_assets.engine.planning import select_steps
from histo_assets.engine.step import STUDY, Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.external_cohorts.steps.cohorts import study_cohorts, waiting_words
from histo_assets.slides.steps import SLIDE

_POOL = "jobs"
"""So that a second job waits in the queue, and not in a place that the first one's batches need."""


@dataclass(frozen=True)
class _Intent:
    name: str
    description: str
    opens_slides: bool = False
    """Without it, the study's slides count as far as they are embedded."""

    def wants(self, step: Step) -> bool:
        """The job also builds what such steps need."""
        return self.name in ("run_everything", *step.jobs)


_INTENTS = (
    _Intent("run_everything", "Brings the whole study up to date.", opens_slides=True),
    _Intent("check_tables", "Reads and checks the metadata and phenotypes. Opens no slide."),
    _Intent(
        "tile_slides",
        "Finds tissue and places tiles, so that you can look before any model runs.",
        opens_slides=True,
    ),
    _Intent(
        "embed_slides",
        "Masks, tiles and embeds the slides that are new, changed or failed.",
        opens_slides=True,
    ),
    _Intent(
        "fit_clocks",
        "Fits clocks and writes age gaps and the report, from the slides that are embedded so far.",
    ),
    _Intent(
        "run_analyses",
        "Relates age gaps to everything that the study has, from the slides that are embedded so far.",
    ),
    _Intent("score_cohorts", "Scores the external cohorts now, without waiting for their schedules."),
)


def study_jobs(steps: list[Step], naming: Naming) -> list[dg.JobDefinition]:
    return [_job(intent, naming) for intent in _INTENTS if any(map(intent.wants, steps))]


def _job(intent: _Intent, naming: Naming) -> dg.JobDefinition:
    @dg.op(name=f"{intent.name}_batches", description=intent.description, out=dg.Out(dg.Nothing), pool=_POOL)
    def batches(context: dg.OpExecutionContext, study: StudyResource) -> None:
        try:
            with plain_errors((workspace := study.workspace()).study):
                summary = run_steps(context.instance, study, _step_names(intent, workspace), context.run)
        except HistoError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        built = {"outcome": summary.describe()}
        if any(step.is_scheduled and intent.wants(step) for step in workspace.steps.values()):
            for line in (waiting := waiting_words(summary.workspace, study_cohorts(workspace.study))):
                context.log.warning(line)
            built |= {"waiting": " ".join(waiting)} if waiting else {}
        if failed := [f"{f'{o.step.name} {o.key}'.strip()} ({o.stamp.error})" for o in summary.failed]:
            message = f"{len(failed):,} failed, and the rest is done: {first_few(failed)}"
            raise dg.Failure(message, built, allow_retries=False)
        if summary.obstacles:
            raise dg.Failure(" ".join(summary.obstacles), built, allow_retries=False)
        if waiting := _waiting(intent, summary.workspace):
            message = f"Still waiting for slides or clocks: {first_few(waiting)}. Run embed_slides first."
            raise dg.Failure(message, built, allow_retries=False)
        context.add_output_metadata(built)
        context.instance.report_engine_event(f"Done. {' '.join(built.values())}", context.run)

    @dg.job(
        name=intent.name,
        description=f"{intent.description} Each batch is listed under Runs.",
        tags=naming.tags,
    )
    def job() -> None:
        batches()

    return job


def _step_names(intent: _Intent, workspace: Workspace) -> set[str]:
    steps = workspace.steps
    if not (wanted := [name for name, step in steps.items() if intent.wants(step)]):
        raise HistoError("study.toml no longer has anything for this job. Reload the definitions.")
    names = select_steps(workspace, ",".join(wanted))
    return {name for name in names if intent.opens_slides or not _precedes_features(steps[name])}


def _waiting(intent: _Intent, workspace: Workspace) -> list[str]:
    """Left unreported, these would make a job that did nothing look done."""
    wanted = (step for step in workspace.steps.values() if intent.wants(step) and step.scope is STUDY)
    return [step.name for step in wanted if workspace.state(step) is State.WAITING]


def _precedes_features(step: Step) -> bool:
    return step.scope is SLIDE or "embed_slides" in step.jobs
