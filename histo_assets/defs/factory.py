"""A study's Definitions."""

from pathlib import Path

import dagster as dg

from histo_assets.defs.assets import step_assets
from histo_assets.defs.jobs import study_jobs
from histo_assets.defs.kubernetes import GpuCheckedStudy, study_executor
from histo_assets.defs.schedules import cohort_schedules
from histo_assets.defs.sensors import study_sensors
from histo_assets.studies.registry import study_steps
from histo_assets.study import load_study


def build_definitions(folder: Path) -> dg.Definitions:
    study = load_study(folder)
    steps = study_steps(study)
    return dg.Definitions(
        assets=step_assets(study, steps),
        jobs=study_jobs(steps),
        schedules=cohort_schedules(study),
        sensors=study_sensors(steps),
        resources={"study": GpuCheckedStudy(folder=str(study.folder))},
        executor=study_executor,
    )
