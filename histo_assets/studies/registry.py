"""Every feature, and the steps that they give a study."""

from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

from histo_assets.engine.feature import Feature
from histo_assets.engine.sql_steps import sql_steps, warehouse_step
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace
from histo_assets.report.steps import report_step
from histo_assets.slides.steps.inputs import StudyInputs
from histo_assets.study import Study, load_study

# Each has a module `steps` with a list `FEATURES`. The report shows them in this order.
FOLDERS = (
    "donors",
    "slides",
    "encoders",
    "clocks",
    "quality",
    "age_maps",
    "analyses",
    "analyses.own_variables",
    "analyses.ageing_rate",
    "analyses.variance",
    "analyses.ischemia",
    "analyses.slide_map",
    "analyses.across_tissues",
    "analyses.sex_differences",
    "analyses.pathology",
    "analyses.telomeres",
    "analyses.donor_factors",
    "analyses.methylation",
    "analyses.expression",
    "text_scores",
    "external_cohorts",
    "pooled_clocks",
    "clock_validation",
    "leaderboard",
    "fine_tuning",
    "graph_networks",
    "blood",
)


@cache
def features() -> list[Feature]:
    return [feature for name in FOLDERS for feature in import_module(f"histo_assets.{name}.steps").FEATURES]


def study_steps(study: Study) -> list[Step]:
    """Upstream first."""
    steps = [step for feature in features() for step in feature.steps(study)]
    steps += sql_steps(steps)
    steps += [warehouse_step(steps), report_step(steps)]
    by_name = {step.name: step for step in steps}
    order = TopologicalSorter({step.name: step.all_deps for step in steps}).static_order()
    return [by_name[name] for name in order]


def switched_off(study: Study) -> list[str]:
    """Which file or setting would switch on what."""
    titles: dict[str, list[str]] = {}
    for feature in features():
        if advice := feature.advice(study):
            titles.setdefault(advice, []).append(feature.title)
    return [f"Off: {', '.join(listed)}. {advice}" for advice, listed in titles.items()]


def workspace_of(study: Study, steps: list[Step] | None = None) -> Workspace:
    return Workspace(study, steps or study_steps(study), StudyInputs(study), features())


def open_workspace(folder: Path) -> Workspace:
    return workspace_of(load_study(folder))
