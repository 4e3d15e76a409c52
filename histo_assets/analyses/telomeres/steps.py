"""Steps that relate age gaps to telomere length."""

from pathlib import Path

import polars as pl

from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.steps.frame import GAPS, Analysis, analysis_feature, plain
from histo_assets.analyses.telomeres import effects as telomeres
from histo_assets.analyses.telomeres import figures
from histo_assets.analyses.telomeres.controls import TELOMERE_CONTROL_SCHEMA, telomere_controls
from histo_assets.analyses.telomeres.read import TELOMERES_SCHEMA, read_telomeres
from histo_assets.clocks.steps.features import clock_features, read_slide_features
from histo_assets.donors.steps import source_step
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.study import Study

HAS_TELOMERES = Need(lambda study: study.inputs.telomeres, "Set inputs.telomeres.")


def _lengths(study: Study) -> list[Step]:
    path = study.inputs.telomeres
    return [source_step("raw_telomeres", "Telomere lengths.", path, read_telomeres, TELOMERES_SCHEMA)]


def _telomeres(study: Study) -> list[Step]:
    def test(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
        lengths, settings = task.read_table("tissue_telomeres"), study.analysis
        return telomeres.telomere_effects(gaps, lengths, settings.min_slides, settings.adjust_for)

    def draw(task: Task, path: Path, effects: pl.DataFrame) -> None:
        lengths, gaps = task.read_table("tissue_telomeres"), task.read_table(GAPS)
        both = pl.concat([gaps, systemic_gaps(gaps, study.analysis.adjust_for)], how="diagonal")
        measured = telomeres.with_telomeres(gaps, lengths)
        figures.draw_telomeres(
            path, effects, measured if len(measured) else telomeres.with_telomeres(both, lengths)
        )

    return Analysis(
        "telomere_effects",
        "Change in telomere length, in standard deviations, for a year of age gap.",
        telomeres.TELOMERE_SCHEMA,
        test=test,
        pool=lambda task, gaps: test(task, systemic_gaps(gaps, study.analysis.adjust_for)),
        draw=draw,
        tables=("tissue_telomeres",),
        settings=("min_slides",),
        shown=(
            Shown(
                "Telomeres",
                "Left of zero, tissues that look older for their age have shorter telomeres.",
                labels=("tissue",),
                columns=("effect_sd", "r", "q", "n"),
                order=("p",),
                axis="Telomere length (SD) per year of gap",
                share=Sharing(("n",)),
            ),
        ),
    ).steps(study)


def _telomere_controls(study: Study) -> list[Step]:
    def test(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
        features = read_slide_features(task).take(gaps["slide_id"].to_list()).values
        lengths, settings = task.read_table("tissue_telomeres"), study.analysis
        return telomere_controls(
            gaps, features, lengths, study.clock, settings.min_slides, settings.adjust_for
        )

    return Analysis(
        "telomere_controls",
        "Telomere length against the true clock's gap, and against those of clocks fitted on shuffled ages.",
        TELOMERE_CONTROL_SCHEMA,
        test=test,
        draw=plain(figures.draw_telomere_controls),
        tables=("tissue_telomeres",),
        deps=(clock_features(study),),
        settings=("min_slides",),
        further_settings=study.clock.model_dump(exclude={"regressor", "tissue_regressors"}),
        shown=(
            Shown(
                "Telomeres and shuffled clocks",
                "An r beyond those of clocks fitted to shuffled ages means that telomeres follow what "
                "the clock learnt of age, and not just any mix of features.",
                labels=("tissue",),
                columns=("r", "shuffled_r", "q", "n"),
                order=("p",),
                share=Sharing(("n",)),
            ),
        ),
        shows_donors=False,
    ).steps(study)


FEATURES = [
    Feature("telomere lengths", _lengths, "tables", needs=(HAS_TELOMERES,), assets=("raw_telomeres",)),
    analysis_feature("telomeres", _telomeres, HAS_TELOMERES, assets=("telomere_effects*",)),
    analysis_feature(
        "shuffled clocks against telomeres",
        _telomere_controls,
        HAS_TELOMERES,
        Need(lambda study: study.clock.permutations, "Set clock.permutations above 0."),
        assets=("telomere_controls*",),
    ),
]
