"""Schedules that score external cohorts."""

import dagster as dg

from histo_assets.defs.assets import asset_key
from histo_assets.defs.instance import UNFINISHED
from histo_assets.defs.partitions import key_ranges, range_tags
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.planning import Batch
from histo_assets.errors import HistoError
from histo_assets.external_cohorts.steps.cohorts import Cohort, study_cohorts, waiting_words
from histo_assets.external_cohorts.steps.scoring import due_slides
from histo_assets.study import Study


def cohort_schedules(study: Study) -> list[dg.ScheduleDefinition]:
    return [_schedule(cohort) for cohort in study_cohorts(study)]


def _schedule(declared: Cohort) -> dg.ScheduleDefinition:
    tag = {"histo/cohort": declared.slug}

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
        step = workspace.steps[cohort.scoring_step]
        instance.add_dynamic_partitions(step.scope.name, keys)
        ranges = key_ranges(instance, Batch((step,), tuple(keys)))
        # Dagster refuses a tick's runs unless each has a key. Keys need only differ within the tick.
        return [dg.RunRequest(run_key=own[0], tags=range_tags(own) | tag) for own in ranges]

    try:
        return dg.schedule(
            declared.settings.cron,
            name=f"score_{declared.slug}",
            description=f"Scores the new and changed slides of the cohort {declared.name}.",
            target=dg.AssetSelection.assets(asset_key(declared.scoring_step)),
            execution_timezone=declared.settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )(evaluate)
    except dg.DagsterInvalidDefinitionError as error:
        raise HistoError(f"study.toml, cohort {declared.name}: {error}") from None
