"""From the donors' blood counts and tissue gaps to a model for each target."""

import shutil
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses.blood import fitting
from histo_assets.analyses.blood.expression import (
    Expression,
    donor_expression,
    read_expression,
    write_expression,
)
from histo_assets.analyses.blood.model import SUFFIX, load_model, write_model
from histo_assets.analyses.blood.targets import TARGETS_SCHEMA, blood_targets
from histo_assets.api.blood import null_notes
from histo_assets.errors import HistoError, first_few
from histo_assets.reports.blood import draw_performance, draw_top_genes
from histo_assets.sources.counts import read_counts
from histo_assets.sources.samples import WHOLE_BLOOD, read_samples
from histo_assets.steps.step import Scope, Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.digests import digest
from histo_assets.store.exports import write_csv
from histo_assets.store.names import tissue_slugs
from histo_assets.study import Study

GROUP = "blood"


def _target_names(workspace: Workspace) -> dict[str, str]:
    stamp = workspace.stamp(workspace.steps["blood_targets"])
    return stamp.facts.get("targets", {}) if stamp and not stamp.error else {}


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
            "For donors with blood, each tissue's `gap_adj` and their mean over tissues, `systemic`.",
            build=_targets,
            deps=("blood_expression", "age_gaps"),
            settings=lambda *_: [blood.min_donors, blood.min_tissues],
            table="blood_targets",
            schema=TARGETS_SCHEMA,
        ),
        fitted(
            "blood_model",
            description="A ridge model of the gap from blood, with its accuracy on held-out donors "
            "against a shuffled null and a guess of zero.",
            build=_fit,
            table="blood_metrics",
            schema=fitting.METRICS_SCHEMA,
        ),
        fitted(
            "blood_controls",
            description="Held-out accuracy with age left in the expression: for the gap, and for age itself.",
            build=lambda work: work.write_table(fitting.fit_controls(*_training_data(work), blood.fitting)),
            table="blood_controls",
            schema=fitting.CONTROLS_SCHEMA,
        ),
        per_target(
            "blood_gaps",
            description="Each donor's gap as predicted from blood, out of fold, beside the tissue's own.",
            build=lambda work: work.write_table(
                pl.read_parquet(work.input("blood_model", ".gaps.parquet"), glob=False)
            ),
            deps=("blood_model",),
            table="blood_gaps",
            schema=fitting.GAPS_SCHEMA,
        ),
        per_target(
            "blood_genes",
            description="Each gene's weight in the blood model, in years for one SD of expression.",
            build=lambda work: work.write_table(
                fitting.gene_weights(load_model(work.input("blood_model", SUFFIX)))
            ),
            deps=("blood_model",),
            table="blood_genes",
            schema=fitting.GENES_SCHEMA,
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
        ),
    ]


def _expression(counts_path: Path, attributes: Path, work: Work) -> None:
    samples = read_samples(attributes).filter(tissue=WHOLE_BLOOD)
    counts = read_counts(counts_path, samples["sample_id"])
    expression = donor_expression(counts, samples, work.workspace.study.blood.min_expression)
    write_expression(expression, work.output(".h5ad"))
    work.facts |= {"n_samples": len(counts.samples), "n_donors": len(expression.donors)}
    if not expression.donors:
        work.facts["notes"] = [f"No blood models: {counts_path.name} has no {WHOLE_BLOOD} sample."]


def _read_expression(work: Work) -> Expression:
    path = work.input("blood_expression", ".h5ad")
    return work.workspace.remember(path, lambda: read_expression(path))


def _targets(work: Work) -> None:
    settings, donors = work.workspace.study.blood, _read_expression(work).donors
    targets, skipped = blood_targets(work.workspace.read_table("age_gaps"), donors, settings)
    work.write_table(targets)
    slugs = tissue_slugs(targets["tissue"].unique().sort())
    work.parts = {slug: digest(targets.filter(tissue=name).rows()) for name, slug in slugs.items()}
    work.facts["targets"] = {slug: name for name, slug in slugs.items()}
    if skipped and donors:
        work.facts["notes"] = [
            f"No blood model, as fewer than {settings.min_donors} donors have blood and a gap "
            f"(for systemic, in {settings.min_tissues} tissues): {first_few(skipped)}"
        ]


def _training_data(work: Work) -> tuple[Expression, pl.DataFrame]:
    if (name := _target_names(work.workspace).get(work.key)) is None:
        raise HistoError("this target no longer has enough donors for a blood model")
    return _read_expression(work), work.read_table("blood_targets").filter(tissue=name)


def _fit(work: Work) -> None:
    fit = fitting.fit_blood(*_training_data(work), work.workspace.study.blood.fitting)
    write_model(fit.model, work.output(SUFFIX))
    fit.gaps.write_parquet(work.output(".gaps.parquet"))
    work.write_table(fit.metrics)
    work.facts |= fit.model.card.metrics


def _export(work: Work) -> None:
    workspace = work.workspace
    metrics = workspace.read_table("blood_model")
    write_csv(metrics, work.output("metrics.csv"))
    write_csv(workspace.read_table("blood_gaps"), work.output("gaps.csv"))
    for slug, path in workspace.files("blood_model", SUFFIX).items():
        shutil.copyfile(path, work.output(f"models/{slug}{SUFFIX}"))
    if len(metrics):
        draw_performance(metrics, work.output("performance.svg"))
        draw_top_genes(workspace.read_table("blood_genes"), metrics, work.output("top_genes.svg"))
    work.facts |= {"folder": workspace.artifact(work.step).stem, "notes": null_notes(metrics, "tissue")}
