"""Schedules that score external cohorts."""

import dagster as dg

from histo_assets.steps.step import Step
from histo_assets.study import Study


def cohort_schedules(study: Study, steps: list[Step]) -> list[dg.ScheduleDefinition]:
    return []
