"""The step that relates age and age gaps to ischemic time."""

from functools import partial

from histo_assets.analyses.ischemia import figures
from histo_assets.analyses.ischemia.effects import ISCHEMIA_SCHEMA, ischemic_effects
from histo_assets.analyses.steps.frame import Analysis, analysis_feature, plain
from histo_assets.analyses.steps.survey import has_ischemic_time
from histo_assets.analyses.variance.steps import VARIANCE
from histo_assets.engine.feature import Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step
from histo_assets.stats.multiple_testing import with_q_within
from histo_assets.study import Study


def _steps(study: Study) -> list[Step]:
    settings = study.analysis
    return Analysis(
        "ischemic_effects",
        "Years of age, and of age gap, for each hour between death and fixation.",
        ISCHEMIA_SCHEMA,
        test=lambda task, gaps: ischemic_effects(
            gaps, task.read_table(VARIANCE), settings.min_donors, settings.adjust_for
        ),
        draw=plain(figures.draw_ischemia),
        deps=(VARIANCE,),
        settings=("min_donors",),
        adjust=partial(with_q_within, "measure"),
        shown=(
            Shown(
                "Ischemic time",
                "Away from zero, donors' age, or their age gap (gap_adj), goes with the time between "
                "death and fixation.",
                labels=("tissue", "measure"),
                columns=("effect_years", "r", "q", "n"),
                order=("p",),
                axis="Years per hour of ischemic time",
                share=Sharing(("n",)),
            ),
        ),
        shows_donors=False,
    ).steps(study)


FEATURES = [
    analysis_feature(
        "ischemic time",
        _steps,
        Need(has_ischemic_time, "Add an ischemic_minutes column, or set inputs.dbgap_phenotypes."),
        assets=("ischemic_effects*",),
    ),
]
