"""Slides against histological terms, and terms against age."""

from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.step import Step
from histo_assets.slides.steps import HAS_SLIDES
from histo_assets.study import Study
from histo_assets.text_scores.steps.analyses import text_analysis_steps
from histo_assets.text_scores.steps.scores import text_score_steps


def _steps(study: Study) -> list[Step]:
    assert study.models.text is not None
    return text_score_steps(study, study.models.text) + text_analysis_steps(study.models.text)


FEATURES = [
    Feature(
        "text scores",
        _steps,
        "models",
        "Analyses",
        needs=(HAS_SLIDES, Need(lambda study: study.models.text, "Add [models.text].")),
        assets=("text_*",),
    )
]
