"""Steps that relate age gaps to donor factors."""

from functools import partial

import polars as pl

from histo_assets.analyses.donor_factors import effects as factors
from histo_assets.analyses.donor_factors import figures
from histo_assets.analyses.donor_factors.matrix import FACTORS_SCHEMA, donor_factors
from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.steps.frame import (
    GROUP,
    Analysis,
    analysis_feature,
    is_varied,
    plain,
)
from histo_assets.engine.feature import Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.study import Study

_DBGAP_TABLES = ("stg_dbgap_values", "raw_dbgap_variables", "stg_dbgap_donors")


def _factors(study: Study) -> list[Step]:
    settings = study.analysis

    def test(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
        return factors.factor_effects(
            gaps,
            task.read_table("donor_factors"),
            settings.adjust_for,
            excluded=settings.exclude_factors,
            min_donors=settings.min_donors,
            permutations=settings.permutations,
        )

    matrix = Step(
        "donor_factors",
        GROUP,
        "Demographics, behaviour, morbidity, serology and death, with units and codes cleaned. Protected.",
        build=lambda task: task.write_table(donor_factors(*map(task.read_table, _DBGAP_TABLES))),
        deps=_DBGAP_TABLES,
        table="donor_factors",
        schema=FACTORS_SCHEMA,
    )
    effects = Analysis(
        "factor_effects",
        "Years of age gap with each donor factor, in each tissue and sex.",
        factors.FACTOR_SCHEMA,
        test=test,
        pool=lambda task, gaps: test(task, systemic_gaps(gaps, settings.adjust_for)),
        adjust=factors.with_q_by_sex,
        draw=plain(figures.draw_factors),
        deps=("donor_factors",),
        settings=("exclude_factors", "min_donors", "permutations"),
        shown=(
            Shown(
                "Donor factors",
                "Right of zero, the tissue looks older in donors with the factor; each is tested "
                "alone, and none is shown to be a cause.",
                labels=("tissue", "label"),
                columns=("effect_years", "q", "n_cases", "n"),
                order=("p",),
                # Also for sharing: both sexes less one would give the other's cases away.
                where={"sex": "both"},
                axis="Age gap (years)",
                share=Sharing(
                    ("n",), is_varied=partial(is_varied, "factor", ("donor_factors",)), case_donors="n_cases"
                ),
            ),
        ),
    )
    return [matrix, *effects.steps(study)]


FEATURES = [
    analysis_feature(
        "donor factors",
        _factors,
        Need(lambda study: study.inputs.dbgap_phenotypes, "Set inputs.dbgap_phenotypes."),
        assets=("donor_factors", "factor_effects*"),
    ),
]
