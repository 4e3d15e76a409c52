"""The step that compares men's and women's age gaps."""

from pathlib import Path

import polars as pl

from histo_assets.analyses.sex_differences.effects import SEX_SCHEMA, sex_differences
from histo_assets.analyses.steps.frame import Analysis, analysis_feature, plain
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step
from histo_assets.figures.estimates import draw_estimates
from histo_assets.study import Study

_AXIS = "Age gap, men minus women (years)"


def _steps(study: Study) -> list[Step]:
    settings = study.analysis
    return Analysis(
        "sex_differences",
        "How many years older a tissue looks in men than in women of the same age.",
        SEX_SCHEMA,
        test=lambda _, gaps: sex_differences(gaps, settings.min_donors, settings.adjust_for),
        draw=plain(_draw),
        settings=("min_donors",),
        shown=(
            Shown(
                "Men and women",
                "Right of zero, the tissue looks older in men. A clock is fitted on both sexes, so this "
                "may be a difference in anatomy as well as in ageing.",
                labels=("tissue",),
                columns=("effect_years", "q", "n_women", "n"),
                order=("p",),
                axis=_AXIS,
                share=Sharing(("n",), case_donors="n_women"),
            ),
        ),
        shows_donors=False,
        methods=(f"Men and women were compared in tissues with at least {settings.min_donors} of each.",),
    ).steps(study)


def _draw(path: Path, effects: pl.DataFrame) -> None:
    with path.open("wb") as file:
        draw_estimates(effects.sort("p"), ("tissue",), "effect_years", _AXIS, file)


FEATURES = [analysis_feature("men and women", _steps, assets=("sex_differences*",))]
