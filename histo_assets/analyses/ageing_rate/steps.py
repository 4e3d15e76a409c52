"""The step that finds when a tissue ages."""

import polars as pl

from histo_assets.analyses.ageing_rate.figures import draw_rates
from histo_assets.analyses.ageing_rate.rates import RATES_SCHEMA, ageing_rates
from histo_assets.analyses.steps.frame import Analysis, analysis_feature, plain
from histo_assets.clocks.controls import training_rows
from histo_assets.clocks.steps.features import clock_features, read_slide_features
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.study import Study


def _steps(study: Study) -> list[Step]:
    return Analysis(
        "ageing_rates",
        "How fast a tissue's structure changes between one age and the next.",
        RATES_SCHEMA,
        test=_rates,
        draw=plain(draw_rates),
        deps=(clock_features(study),),
        adjust=lambda rates: rates,
        shown=(
            Shown(
                "When tissues age",
                "A rate is how far the tissue's mean features move, in SDs. A burst is clearly "
                "faster than the "
                "tissue's other ages.",
                labels=("tissue", "from_age", "to_age"),
                columns=("rate", "per_years", "is_burst", "n_donors"),
                order=("-is_burst", "-rate"),
                share=Sharing(("n_donors",)),
            ),
        ),
        shows_donors=False,
        methods=(
            "Rates of structural change are from a piecewise linear fit of standardised features "
            "on age, less "
            "the share of noise, with intervals from a wild bootstrap of donors.",
        ),
    ).steps(study)


def _rates(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
    rows = training_rows(gaps)
    features = read_slide_features(task).take(rows["slide_id"].to_list())
    return ageing_rates(rows, features.values, task.workspace.study.analysis.adjust_for)


FEATURES = [analysis_feature("rates of ageing", _steps, assets=("ageing_rates*",))]
