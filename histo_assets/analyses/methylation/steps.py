"""Steps from methylation betas to clocks, and their comparison with histology."""

import polars as pl

from histo_assets.analyses.donor_factors.effects import morbidity_effects
from histo_assets.analyses.methylation import comparison as methylation
from histo_assets.analyses.methylation import figures
from histo_assets.analyses.methylation.clocks import (
    MAX_MISSING_SHARE,
    METHYLATION_AGES_SCHEMA,
    load_clocks,
    methylation_ages,
)
from histo_assets.analyses.methylation.read import Betas, read_betas
from histo_assets.analyses.molecular_samples import match_samples
from histo_assets.analyses.pathology.effects import burden_effects, pathology_effects
from histo_assets.analyses.pathology.steps import burden_tables, read_burden
from histo_assets.analyses.steps.frame import GROUP, Analysis, analysis_feature, plain
from histo_assets.analyses.steps.survey import has_pathology, read_attributes
from histo_assets.analyses.telomeres.effects import telomere_effects
from histo_assets.engine.feature import Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.study import Study
from histo_assets.verdicts import holds


def has_methylation(study: Study) -> bool:
    return bool(
        study.inputs.methylation and (study.analysis.methylation_clocks or study.analysis.pyaging_clocks)
    )


def methylation_steps(study: Study) -> list[Step]:
    steps = [
        Step(
            "methylation_betas",
            "sources",
            "The betas of just the probes that the methylation clocks read.",
            build=_read_betas,
            settings=lambda workspace, _: [
                workspace.file_digest(study.inputs.methylation),
                _clock_sources(workspace),
            ],
        ),
        Step(
            "methylation_ages",
            GROUP,
            "Each methylation clock's value for each sample, with its unit and its share of missing probes.",
            build=_predict,
            deps=("methylation_betas", "slides", "donors"),
            settings=lambda workspace, _: [
                _clock_sources(workspace),
                [
                    clock.model_dump(exclude={"coefficients"})
                    for clock in study.analysis.methylation_clocks.values()
                ],
                workspace.file_digest(study.inputs.sample_attributes),
            ],
            table="methylation_ages",
            schema=METHYLATION_AGES_SCHEMA,
        ),
    ]
    covariates = study.analysis.adjust_for
    steps += Analysis(
        "methylation_agreement",
        "Each methylation clock's age gap against histology's, both free of age.",
        methylation.AGREEMENT_SCHEMA,
        test=lambda task, gaps: methylation.methylation_agreement(_paired(task, gaps), covariates),
        pool=lambda task, gaps: methylation.methylation_agreement(
            _paired(task, gaps.filter(holds(gaps))).with_columns(tissue=pl.lit(methylation.POOLED)),
            covariates,
        ),
        draw=plain(figures.draw_methylation_agreement),
        tables=("tissue_methylation",),
        settings=("min_donors",),
        shown=(
            Shown(
                "Methylation clocks",
                "A positive value means that tissues which look older are also older by methylation, "
                "with calendar age removed from both.",
                labels=("tissue", "clock"),
                columns=("effect_sd", "r", "q", "n"),
                order=("p",),
                axis="SD of methylation gap per SD of histology gap",
                share=Sharing(("n",)),
            ),
        ),
        shows_donors=False,
    ).steps(study)
    present = {"slide_pathology": has_pathology(study), "tissue_telomeres": study.inputs.telomeres}
    if outcomes := (*(name for name, is_there in present.items() if is_there), *burden_tables(study)):
        steps += Analysis(
            "methylation_outcomes",
            "Histology's and each methylation clock's age gap against outcomes, on the same slides.",
            methylation.OUTCOMES_SCHEMA,
            test=lambda task, gaps: methylation.outcomes_by_clock(_paired(task, gaps), _outcome_tests(task)),
            draw=plain(figures.draw_methylation_outcomes),
            tables=("tissue_methylation", *outcomes),
            deps=("donor_factors",) if study.inputs.dbgap_phenotypes else (),
            settings=("min_donors", "min_cases"),
            shown=(
                Shown(
                    "Methylation against histology",
                    "For each outcome, the clock whose effect lies furthest from zero follows it most "
                    "closely.",
                    labels=("tissue", "outcome", "clock"),
                    columns=("effect_sd", "q", "n"),
                    order=("p",),
                ),
            ),
            shows_donors=False,
        ).steps(study)
    return steps


def _clock_sources(workspace: Workspace) -> object:
    settings = workspace.study.analysis
    files = {
        name: workspace.file_digest(clock.coefficients) for name, clock in settings.methylation_clocks.items()
    }
    return [files, settings.pyaging_clocks]


def _read_betas(task: Task) -> None:
    study = task.workspace.study
    assert study.inputs.methylation is not None
    probes = {probe for clock in load_clocks(study.analysis) for probe in clock.probes}
    task.write_table(read_betas(study.inputs.methylation, probes))


def _predict(task: Task) -> None:
    betas = Betas.from_table(task.read_table("methylation_betas"))
    samples = match_samples(betas.samples, task.read_table("slides"), read_attributes(task.workspace))
    donors = task.read_table("donors").select("donor_id", "age", "sex")
    samples = samples.join(donors, on="donor_id", how="left", maintain_order="left")
    ages = methylation_ages(betas, samples, load_clocks(task.workspace.study.analysis))
    task.write_table(ages)
    sparse = ages.filter(pl.col("missing_share") > MAX_MISSING_SHARE)["clock"].value_counts().sort("clock")
    task.details["notes"] = [
        f"Methylation samples with a donor and tissue: {samples['tissue'].count():,} of {len(samples):,}",
        *(
            f"The clock {name} lacks over {MAX_MISSING_SHARE:.0%} of its probes in {count:,} samples"
            for name, count in sparse.rows()
        ),
    ]


def _paired(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
    return methylation.paired_gaps(
        gaps, task.read_table("tissue_methylation"), task.workspace.study.analysis.min_donors
    )


def _outcome_tests(task: Task) -> dict[str, methylation.OutcomeTest]:
    study, read = task.workspace.study, task.read_table
    settings, covariates = study.analysis, study.analysis.adjust_for
    tests: dict[str, methylation.OutcomeTest] = {}
    if has_pathology(study):
        tests["pathology"] = lambda gaps: pathology_effects(
            gaps, read("slide_pathology"), settings.min_cases, covariates
        ).with_columns(outcome="category")
    if study.inputs.dbgap_phenotypes:
        tests["morbidity"] = lambda gaps: morbidity_effects(
            gaps, read("donor_factors"), settings.min_cases, covariates
        ).with_columns(outcome="category")
    if burden_tables(study):
        tests["burden"] = lambda gaps: burden_effects(gaps, read_burden(task), covariates).with_columns(
            outcome="measure"
        )
    if study.inputs.telomeres:
        tests["telomeres"] = lambda gaps: telomere_effects(
            gaps, read("tissue_telomeres"), settings.min_donors, covariates
        ).with_columns(outcome=pl.lit("telomere length"))
    return tests


FEATURES = [
    analysis_feature(
        "methylation",
        methylation_steps,
        Need(has_methylation, "Set inputs.methylation and analysis.methylation_clocks."),
        assets=("methylation_*",),
    ),
]
