"""Every step of a study, upstream first."""

from graphlib import TopologicalSorter
from pathlib import Path

from histo_assets.steps import analyses, blood, external, models
from histo_assets.steps.age_maps import age_map_steps
from histo_assets.steps.clocks import clock_steps
from histo_assets.steps.quality import quality_steps
from histo_assets.steps.report import report_step
from histo_assets.steps.slide_features import slide_feature_steps
from histo_assets.steps.slides import slide_steps
from histo_assets.steps.sources import source_steps
from histo_assets.steps.sql import sql_steps, warehouse_step
from histo_assets.steps.step import Step
from histo_assets.steps.workspace import Workspace
from histo_assets.study import Study, load_study

_OPTIONAL = (external, models, analyses, blood)
_CORE = (source_steps, slide_steps, slide_feature_steps, quality_steps, clock_steps, age_map_steps)


def study_steps(study: Study) -> list[Step]:
    steps = [step for family in _CORE for step in family(study)]
    steps += [step for package in _OPTIONAL for step in package.steps(study)]
    steps += sql_steps(steps)
    steps += [warehouse_step(steps), report_step(steps)]
    by_name = {step.name: step for step in steps}
    order = TopologicalSorter({step.name: step.all_deps for step in steps}).static_order()
    return [by_name[name] for name in order]


def switched_off(study: Study) -> list[str]:
    """Which file or setting would switch on what."""
    return [line for package in _OPTIONAL for line in package.switched_off(study)]


def open_workspace(folder: Path) -> Workspace:
    study = load_study(folder)
    return Workspace(study, study_steps(study))
