"""Schedules that score external cohorts."""

import dagster as dg

from histo_assets.defs.instance import UNFINISHED
from histo_assets.defs.naming import Naming
from histo_assets.defs.partitions import Partitions
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.planning import Batch
from histo_assets.errors import HistoError
from histo_assets.external_cohorts.steps.cohorts import Cohort, study_cohorts, waiting_words
from histo_assets.external_cohorts.steps.scoring import due_slides
from histo_assets.study import Study


def cohort_schedules(study: Study, naming: Naming) -> list[dg.ScheduleDefinition]:
    return [_schedule(cohort, naming) for cohort in study_cohorts(study)]


def _schedule(declared: Cohort, naming: Naming) -> dg.ScheduleDefinition:
    tag = {"histo/cohort": naming.label(declared.slug)}

    def evaluate(context: dg.ScheduleEvaluationContext, study: StudyResource) -> list | dg.SkipReason:
        instance, workspace = context.instance, study.workspace()
        if instance.get_runs_count(dg.RunsFilter(statuses=UNFINISHED, tags=tag)):
            return dg.SkipReason("The runs of an earlier tick have not finished.")
        # study.toml may have changed since the definitions were loaded.
        cohort = next((c for c in study_cohorts(workspace.study) if c.slug == declared.slug), None)
        if cohort is None:
            return dg.SkipReason("study.toml no longer has this cohort.")
        if fault := cohort.contents(workspace).fault:
            raise HistoError(fault)
        cohort.clocks(workspace)
        waiting = waiting_words(workspace, [cohort])
        for line in waiting:
            context.log.warning(line)
        if not (keys := due_slides(workspace, cohort)):
            return dg.SkipReason(" ".join(["No new or changed slide has arrived whole.", *waiting]))
        batch, partitions = (
            Batch((workspace.steps[cohort.scoring_step],), tuple(keys)),
            Partitions(instance, naming),
        )
        partitions.register(workspace, [batch.steps[0].scope])
        # Dagster refuses a tick's runs unless each has a key. Keys need only differ within the tick.
        return [
            dg.RunRequest(run_key=part[0], tags=partitions.run_tags(batch, part) | tag)
            for part in partitions.ranges(batch)
        ]

    try:
        return dg.schedule(
            declared.settings.cron,
            name=naming.label(f"score_{declared.slug}"),
            description=f"Scores the new and changed slides of the cohort {declared.name}.",
            target=dg.AssetSelection.assets(naming.key(declared.scoring_step)),
            execution_timezone=declared.settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )(evaluate)
    except dg.DagsterInvalidDefinitionError as error:
        raise HistoError(f"study.toml, cohort {declared.name}: {error}") from None
