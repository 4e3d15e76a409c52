"""Steps that relate age gaps to pathology, burden, telomeres and donor factors."""

from pathlib import Path

import polars as pl

from histo_assets.analyses import factors, pathology, telomeres
from histo_assets.analyses.factor_matrix import FACTORS_SCHEMA, donor_factors
from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.telomere_controls import TELOMERE_CONTROL_SCHEMA, telomere_controls
from histo_assets.reports import controls
from histo_assets.reports import outcomes as figures
from histo_assets.steps.analyses.frame import GAPS, GROUP, Analysis, plain
from histo_assets.steps.analyses.inputs import has_pathology
from histo_assets.steps.slide_features import clock_features, read_slide_features
from histo_assets.steps.step import Step, Work
from histo_assets.study import Study

_DBGAP_TABLES = ("stg_dbgap_values", "raw_dbgap_variables", "stg_dbgap_donors")


def outcome_steps(study: Study) -> list[Step]:
    steps = _pathology(study) if has_pathology(study) else []
    steps += _burden(study) if burden_tables(study) else []
    steps += _telomeres(study) if study.inputs.telomeres else []
    steps += _telomere_controls(study) if study.inputs.telomeres and study.clock.permutations else []
    return steps + (_factors(study) if study.inputs.dbgap_phenotypes else [])


def burden_tables(study: Study) -> tuple[str, ...]:
    present = {"pathology_burden": has_pathology(study), "comorbidity_counts": study.inputs.dbgap_phenotypes}
    return tuple(name for name, is_there in present.items() if is_there)


def read_burden(work: Work) -> pl.DataFrame:
    return pl.concat(map(work.read_table, burden_tables(work.workspace.study)))


def _pathology(study: Study) -> list[Step]:
    settings = study.analysis
    return Analysis(
        "pathology_effects",
        "How many years older a tissue looks with each pathology category than without it.",
        pathology.PATHOLOGY_SCHEMA,
        test=lambda work, gaps: pathology.pathology_effects(
            gaps, work.read_table("slide_pathology"), settings.min_cases, settings.adjust_for
        ),
        draw=lambda work, path, effects: figures.draw_pathology(
            path, effects, work.read_table(GAPS), work.read_table("slide_pathology")
        ),
        tables=("slide_pathology",),
        settings=("min_cases",),
    ).steps(study)


def _burden(study: Study) -> list[Step]:
    def test(work: Work, gaps: pl.DataFrame) -> pl.DataFrame:
        return pathology.burden_effects(gaps, read_burden(work), study.analysis.adjust_for)

    return Analysis(
        "burden_effects",
        "Years of age gap for each pathology finding in the donor's body, and for each of their diseases.",
        pathology.BURDEN_SCHEMA,
        test=test,
        pool=lambda work, gaps: test(work, systemic_gaps(gaps)),
        draw=lambda work, path, effects: figures.draw_burden(
            path,
            effects,
            systemic_gaps(work.read_table(GAPS)).join(
                read_burden(work), on="donor_id", maintain_order="left"
            ),
        ),
        tables=burden_tables(study),
    ).steps(study)


def _telomeres(study: Study) -> list[Step]:
    def test(work: Work, gaps: pl.DataFrame) -> pl.DataFrame:
        lengths, settings = work.read_table("tissue_telomeres"), study.analysis
        return telomeres.telomere_effects(gaps, lengths, settings.min_slides, settings.adjust_for)

    def draw(work: Work, path: Path, effects: pl.DataFrame) -> None:
        lengths, gaps = work.read_table("tissue_telomeres"), work.read_table(GAPS)
        both = pl.concat([gaps, systemic_gaps(gaps)], how="diagonal")
        own = telomeres.with_telomeres(gaps, lengths)
        figures.draw_telomeres(path, effects, own if len(own) else telomeres.with_telomeres(both, lengths))

    return Analysis(
        "telomere_effects",
        "Change in telomere length, in standard deviations, for a year of age gap.",
        telomeres.TELOMERE_SCHEMA,
        test=test,
        pool=lambda work, gaps: test(work, systemic_gaps(gaps)),
        draw=draw,
        tables=("tissue_telomeres",),
        settings=("min_slides",),
    ).steps(study)


def _telomere_controls(study: Study) -> list[Step]:
    def test(work: Work, gaps: pl.DataFrame) -> pl.DataFrame:
        features = read_slide_features(work).take(gaps["slide_id"].to_list()).values
        lengths, settings = work.read_table("tissue_telomeres"), study.analysis
        return telomere_controls(
            gaps, features, lengths, study.clock, settings.min_slides, settings.adjust_for
        )

    return Analysis(
        "telomere_controls",
        "Telomere length against the true clock's gap, and against those of clocks fitted on shuffled ages.",
        TELOMERE_CONTROL_SCHEMA,
        test=test,
        draw=plain(controls.draw_telomere_controls),
        tables=("tissue_telomeres",),
        deps=(clock_features(study),),
        settings=("min_slides",),
        further_settings=study.clock.model_dump(exclude={"regressor", "tissue_regressors"}),
    ).steps(study)


def _factors(study: Study) -> list[Step]:
    settings = study.analysis

    def test(work: Work, gaps: pl.DataFrame) -> pl.DataFrame:
        return factors.factor_effects(
            gaps,
            work.read_table("donor_factors"),
            settings.adjust_for,
            excluded=settings.exclude_factors,
            min_donors=settings.min_donors,
            permutations=settings.permutations,
        )

    matrix = Step(
        "donor_factors",
        GROUP,
        "Demographics, behaviour, morbidity, serology and death, with units and codes cleaned. Protected.",
        build=lambda work: work.write_table(donor_factors(*map(work.read_table, _DBGAP_TABLES))),
        deps=_DBGAP_TABLES,
        table="donor_factors",
        schema=FACTORS_SCHEMA,
    )
    effects = Analysis(
        "factor_effects",
        "Years of age gap with each donor factor, in each tissue and sex.",
        factors.FACTOR_SCHEMA,
        test=test,
        pool=lambda work, gaps: test(work, systemic_gaps(gaps)),
        adjust=factors.with_q_by_sex,
        draw=plain(figures.draw_factors),
        deps=("donor_factors",),
        settings=("exclude_factors", "min_donors", "permutations"),
    )
    return [matrix, *effects.steps(study)]
