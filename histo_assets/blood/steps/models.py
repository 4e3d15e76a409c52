"""From the donors' blood counts and tissue gaps to a model for each target."""

import shutil
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses.gap_tables import COVARIATE_SCHEMA
from histo_assets.blood import fitting
from histo_assets.blood.cohorts import null_notes
from histo_assets.blood.expression import Expression, donor_expression, read_expression, write_expression
from histo_assets.blood.figures import draw_performance, draw_top_genes
from histo_assets.blood.model import SUFFIX, load_model, write_model
from histo_assets.blood.settings import BloodSettings
from histo_assets.blood.targets import TARGETS_SCHEMA, blood_targets
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Scope, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.store.digests import digest
from histo_assets.store.exports import write_csv
from histo_assets.store.names import tissue_slugs
from histo_assets.study import Study
from histo_assets.tables.counts import read_counts
from histo_assets.tables.samples import WHOLE_BLOOD, read_samples
from histo_assets.verdicts import holds

GROUP = "blood"


def _target_names(workspace: Workspace) -> dict[str, str]:
    stamp = workspace.stamp(workspace.steps["blood_targets"])
    return stamp.details.get("targets", {}) if stamp and not stamp.error else {}


TARGET = Scope("blood_target", lambda workspace: list(_target_names(workspace)))


def model_steps(study: Study) -> list[Step]:
    blood = study.blood
    counts, attributes = blood.counts or study.inputs.counts, study.inputs.sample_attributes
    assert counts is not None
    assert attributes is not None
    per_target = partial(Step, group=GROUP, scope=TARGET)
    fitted = partial(
        per_target, deps=("blood_expression", "blood_targets"), settings=lambda *_: blood.fitting.model_dump()
    )
    return [
        Step(
            "blood_expression",
            GROUP,
            "Each donor's whole-blood ln(1 + CPM), as AnnData. Cell lines made from blood are left out.",
            build=partial(_expression, counts, attributes),
            settings=lambda workspace, _: [
                *map(workspace.file_digest, (counts, attributes)),
                blood.min_expression,
            ],
        ),
        Step(
            "blood_targets",
            GROUP,
            "For donors with blood, each tissue's gap free of covariates, and their mean, `systemic`.",
            build=_targets,
            deps=("blood_expression", "slide_ages"),
            settings=lambda *_: [blood.min_donors, blood.min_tissues, study.analysis.adjust_for],
            table="blood_targets",
            schema=TARGETS_SCHEMA,
        ),
        fitted(
            "blood_model",
            description="A ridge model of the gap from blood, with its accuracy on held-out donors "
            "against a shuffled null and a guess of zero.",
            build=_fit,
            settings=lambda *_: [blood.fitting.model_dump(), study.analysis.adjust_for],
            table="blood_metrics",
            schema=fitting.METRICS_SCHEMA,
            reading="Use it only if `beats_null` is true. `zero_mae_years` is the error of guessing no gap.",
            methods=(_methods(blood),),
            shown=(
                Shown(
                    "Tissue gaps from blood",
                    "A blood model is of use only if it beats shuffled gaps, a guess of zero and the "
                    "covariates alone, on held-out donors.",
                    figures_of="blood_results",
                    figure_files="performance.svg",
                    labels=("tissue",),
                    columns=(
                        "r2",
                        "mae_years",
                        "zero_mae_years",
                        "covariate_r2",
                        "with_blood_r2",
                        "permutation_p",
                        "beats_null",
                        "n_donors",
                    ),
                    order=("-r2",),
                    axis="R² of the tissue's gap from blood",
                    share=Sharing(("n_donors",)),
                ),
            ),
        ),
        fitted(
            "blood_controls",
            description="Held-out accuracy with age left in the expression: for the gap, and for age itself.",
            build=lambda task: task.write_table(fitting.fit_controls(*_training_data(task), blood.fitting)),
            table="blood_controls",
            schema=fitting.CONTROLS_SCHEMA,
            shown=(
                Shown(
                    "Age in the blood",
                    "These controls leave age in the expression, to predict the gap and then age itself.",
                    labels=("tissue",),
                    columns=("r2_without_age_removal", "age_r2", "age_mae_years"),
                ),
            ),
        ),
        per_target(
            "blood_gaps",
            description="Each donor's gap as predicted from blood, out of fold, beside the tissue's own.",
            build=lambda task: task.write_table(
                pl.read_parquet(task.input("blood_model", ".gaps.parquet"), glob=False)
            ),
            deps=("blood_model",),
            table="blood_gaps",
            schema=fitting.GAPS_SCHEMA,
        ),
        per_target(
            "blood_genes",
            description="Each gene's weight in the blood model, in years for one SD of expression.",
            build=lambda task: task.write_table(
                fitting.gene_weights(load_model(task.input("blood_model", SUFFIX)))
            ),
            deps=("blood_model",),
            table="blood_genes",
            schema=fitting.GENES_SCHEMA,
            shown=(
                Shown(
                    "Genes in the blood models",
                    "A positive weight means that more of the gene in blood predicts an older-looking "
                    "tissue.",
                    figures_of="blood_results",
                    figure_files="top_genes.svg",
                    labels=("tissue", "gene"),
                    columns=("years_per_sd", "beats_null"),
                    order=("-beats_null", "-|years_per_sd|"),
                ),
            ),
        ),
        Step(
            "blood_results",
            GROUP,
            "metrics.csv, gaps.csv, the model files and their figures, in results/blood.",
            build=_export,
            deps=("blood_targets",),
            optional_deps=("blood_model", "blood_gaps", "blood_genes"),
            stem="results/blood/",
            known_files=lambda _: ["metrics.csv", "gaps.csv", "performance.svg", "top_genes.svg"],
            shows_donors=False,
        ),
    ]


def _methods(blood: BloodSettings) -> str:
    return (
        "Adjusted gaps, free of the analyses' covariates, were predicted by ridge regression from "
        "whole-blood ln(1 + CPM) of genes with a "
        f"mean above {blood.min_expression:g}{', less their trends with age' if blood.remove_age else ''}, "
        f"in {blood.folds} donor folds and against {blood.permutations:,} shuffles."
    )


def _expression(counts_path: Path, attributes: Path, task: Task) -> None:
    samples = read_samples(attributes).filter(tissue=WHOLE_BLOOD)
    counts = read_counts(counts_path, samples["sample_id"])
    expression = donor_expression(counts, samples, task.workspace.study.blood.min_expression)
    write_expression(expression, task.output(".h5ad"))
    task.details |= {"n_samples": len(counts.samples), "n_donors": len(expression.donors)}
    if not expression.donors:
        task.details["notes"] = [f"No blood models: {counts_path.name} has no {WHOLE_BLOOD} sample."]


def _read_expression(task: Task) -> Expression:
    path = task.input("blood_expression", ".h5ad")
    return task.workspace.remember(path, lambda: read_expression(path))


def _targets(task: Task) -> None:
    settings, donors = task.workspace.study.blood, _read_expression(task).donors
    gaps = task.read_table("slide_ages").select(*AGE_GAPS_SCHEMA | COVARIATE_SCHEMA)
    targets, skipped = blood_targets(gaps, donors, settings, task.workspace.study.analysis.adjust_for)
    task.write_table(targets)
    slugs = tissue_slugs(targets["tissue"].unique().sort())
    task.parts = {slug: digest(targets.filter(tissue=name).rows()) for name, slug in slugs.items()}
    task.details["targets"] = {slug: name for name, slug in slugs.items()}
    if doubted := gaps.filter(~holds(gaps))["tissue"].unique().sort().to_list():
        task.details["notes"] = [f"No blood model, as their clocks do not hold: {first_few(doubted)}"]
    if skipped and donors:
        task.details["notes"] = [
            *task.details.get("notes", []),
            f"No blood model, as fewer than {settings.min_donors} donors have blood and a gap "
            f"(for systemic, in {settings.min_tissues} tissues): {first_few(skipped)}",
        ]


def _training_data(task: Task) -> tuple[Expression, pl.DataFrame]:
    if (name := _target_names(task.workspace).get(task.key)) is None:
        raise HistoError("this target no longer has enough donors for a blood model")
    return _read_expression(task), task.read_table("blood_targets").filter(tissue=name)


def _fit(task: Task) -> None:
    study = task.workspace.study
    fit = fitting.fit_blood(*_training_data(task), study.blood.fitting, study.analysis.adjust_for)
    write_model(fit.model, task.output(SUFFIX))
    fit.gaps.write_parquet(task.output(".gaps.parquet"))
    task.write_table(fit.metrics)
    task.details |= fit.model.card.metrics


def _export(task: Task) -> None:
    workspace = task.workspace
    metrics = workspace.read_table("blood_model")
    write_csv(metrics, task.output("metrics.csv"))
    write_csv(workspace.read_table("blood_gaps"), task.output("gaps.csv"))
    for slug, path in workspace.files("blood_model", SUFFIX).items():
        shutil.copyfile(path, task.output(f"models/{slug}{SUFFIX}"))
    if len(metrics):
        draw_performance(metrics, task.output("performance.svg"))
        draw_top_genes(workspace.read_table("blood_genes"), metrics, task.output("top_genes.svg"))
    task.details |= {"folder": workspace.artifact(task.step).stem, "notes": null_notes(metrics, "tissue")}
