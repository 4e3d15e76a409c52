"""Each cohort's scores, and what follows from them."""

from itertools import chain

from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.step import Step
from histo_assets.external_cohorts.steps.cohorts import study_cohorts
from histo_assets.external_cohorts.steps.scoring import scoring_step
from histo_assets.external_cohorts.steps.summaries import summary_steps
from histo_assets.external_cohorts.steps.variables import variable_steps
from histo_assets.study import Study


def _steps(study: Study) -> list[Step]:
    cohorts = study_cohorts(study)
    return [*map(scoring_step, cohorts), *summary_steps(cohorts), *chain(*map(variable_steps, cohorts))]


FEATURES = [
    Feature(
        "scheduled scoring",
        _steps,
        "scoring",
        "External cohorts",
        needs=(
            Need(lambda study: study.cohorts, "Add [cohorts.NAME], with clocks and with slides or features."),
        ),
        assets=("cohorts/*", "cohort_*"),
        jobs=("score_cohorts",),
    )
]
