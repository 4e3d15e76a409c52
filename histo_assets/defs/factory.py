"""A study's Definitions."""

import os
from pathlib import Path

import dagster as dg
from slugify import slugify

from histo_assets.defs.assets import step_assets
from histo_assets.defs.backfills import build_new_partitions
from histo_assets.defs.jobs import study_jobs
from histo_assets.defs.kubernetes import GpuCheckedStudy, study_executor
from histo_assets.defs.naming import Naming
from histo_assets.defs.schedules import cohort_schedules
from histo_assets.defs.sensors import study_sensors
from histo_assets.studies.registry import study_steps
from histo_assets.study import load_study


def code_location(study: str | os.PathLike[str], prefix: str | None = None) -> dg.Definitions:
    """A study's Dagster definitions, for an instance that has other work or other studies too.

    `prefix` starts each asset key, and by default is the name of the study's folder.
    """
    folder = Path(study).expanduser().resolve()
    return build_definitions(folder, slugify(prefix or folder.name, separator="_") or "study")


def build_definitions(folder: Path, prefix: str = "") -> dg.Definitions:
    study, naming = load_study(folder), Naming(prefix)
    steps = study_steps(study)
    return dg.Definitions(
        assets=step_assets(study, steps, naming, prepare=build_new_partitions),
        jobs=study_jobs(steps, naming),
        schedules=cohort_schedules(study, naming),
        sensors=study_sensors(steps, naming),
        resources={"study": GpuCheckedStudy(folder=str(study.folder), prefix=prefix)},
        executor=study_executor,
    )
