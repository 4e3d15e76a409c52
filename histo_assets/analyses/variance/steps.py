"""The step that splits the features' variance between donor factors."""

import polars as pl

from histo_assets.analyses.steps.frame import Analysis, analysis_feature, plain
from histo_assets.analyses.variance import figures
from histo_assets.analyses.variance.explained import VARIANCE_SCHEMA, variance_explained
from histo_assets.clocks.steps.features import clock_features, read_slide_features
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.study import Study

VARIANCE = "variance_explained_by_tissue"


def _steps(study: Study) -> list[Step]:
    return Analysis(
        "variance_explained",
        "The percentage of the variance in a tissue's features that only each donor factor explains.",
        VARIANCE_SCHEMA,
        test=_variance,
        draw=plain(figures.draw_variance),
        deps=(clock_features(study), *(["donor_factors"] if study.inputs.dbgap_phenotypes else [])),
        version=3,
        shown=(
            Shown(
                "What explains the features",
                "Each value is the share of the variance in a tissue's image features that only this "
                "donor factor explains.",
                labels=("tissue", "label"),
                columns=("percent", "q", "n"),
                order=("-percent",),
                axis="Variance explained (%)",
                # Other factors may have only a few cases, and this table does not count them.
                share=Sharing(("n",), where={"factor": "age"}),
            ),
        ),
        shows_donors=False,
    ).steps(study)


def _variance(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
    features = read_slide_features(task).take(gaps["slide_id"].to_list())
    factors = task.read_table("donor_factors") if "donor_factors" in task.step.deps else None
    return variance_explained(gaps, features.values, factors, task.workspace.study.analysis.age_trend)


FEATURES = [
    analysis_feature("variance", _steps, assets=("variance_explained*",)),
]
