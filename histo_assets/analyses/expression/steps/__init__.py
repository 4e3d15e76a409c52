"""Steps from gene counts to genes, gene sets and signatures that follow age gaps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses.expression import enrichment, figures, signatures
from histo_assets.analyses.expression.gene_correlations import GENE_CORRELATION_SCHEMA, gene_correlations
from histo_assets.analyses.expression.gene_sets import GENE_SETS_SCHEMA, download_enrichr_library, read_gmt
from histo_assets.analyses.expression.genes import (
    GENE_COUNTS_SCHEMA,
    GENE_SCHEMA,
    Expression,
    gene_counts,
    gene_effects,
)
from histo_assets.analyses.expression.steps.counts import EXPRESSION, expression_step, own_file, suffix
from histo_assets.analyses.steps.frame import Analysis, analysis_feature, plain, result_step
from histo_assets.donors.steps import source_step
from histo_assets.engine.feature import Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.errors import HistoError
from histo_assets.stats.multiple_testing import with_q_within
from histo_assets.study import Study

_Q_BY_TARGET = partial(with_q_within, "target")
_GENES = "gene_effects_by_tissue"


_HAS_COUNTS = Need(lambda study: study.inputs.counts, "Set inputs.counts.")
_HAS_GENE_SETS = Need(
    lambda study: study.analysis.gene_sets or study.analysis.enrichr_libraries, "Set analysis.gene_sets."
)


def expression_steps(study: Study) -> list[Step]:
    genes = _on_expression(
        "gene_effects",
        "Change in each gene's log expression for a year of age, and for a year of age gap.",
        GENE_SCHEMA,
        lambda _task, gaps, expression: gene_effects(gaps, expression, study.analysis.adjust_for),
        figures.draw_gene_counts,
        shown=(
            Shown(
                "Genes that follow the age gap",
                "A positive change means that the gene is expressed more in tissues that look older "
                "for their age.",
                labels=("tissue", "gene"),
                columns=("effect_log", "r", "q", "n"),
                order=("p",),
                where={"target": "gap_adj"},
                share=Sharing(("n",)),
            ),
        ),
    )
    return [
        expression_step(study),
        replace(genes.tissue_step(study), table="gene_effects", shown=genes.shown),
        result_step(
            "gene_counts",
            study,
            "How many genes rise and fall with age and with the age gap, in each tissue.",
            GENE_COUNTS_SCHEMA,
            lambda task, _: gene_counts(task.workspace.read_table(_GENES)),
            genes.draw,
            deps=(_GENES,),
            shown=(
                Shown(
                    "Gene expression",
                    "The counts are of genes whose expression rises or falls with age, and with the age "
                    "gap (gap_adj) at a given age.",
                    labels=("tissue", "target"),
                    columns=("n_up", "n_down", "n_genes", "n"),
                    order=("-n_up",),
                    share=Sharing(("n",), exact_counts=("n_up", "n_down", "n_genes")),
                ),
            ),
            shows_donors=False,
        ),
    ]


def _curated_steps(study: Study) -> list[Step]:
    path = study.analysis.curated_genes
    listed = source_step(
        "curated_genes", "The genes to correlate one by one.", path, read_gmt, GENE_SETS_SCHEMA
    )
    correlations = _on_expression(
        "gene_correlations",
        "Spearman's correlation of each curated gene with the age gap.",
        GENE_CORRELATION_SCHEMA,
        lambda task, gaps, expression: gene_correlations(
            gaps, expression, task.read_table("curated_genes"), study.analysis.adjust_for
        ),
        figures.draw_gene_correlations,
        "curated_genes",
        shown=(
            Shown(
                "Curated genes",
                "A positive rho means that the gene is expressed more in tissues that look older for "
                "their age.",
                labels=("tissue", "gene_set", "gene"),
                columns=("rho", "q", "n"),
                order=("p",),
                share=Sharing(("n",)),
            ),
        ),
        shows_donors=False,
    )
    return [listed, *correlations.steps(study)]


def _gene_set_steps(study: Study) -> list[Step]:
    settings = study.analysis

    def with_sets(test: Callable[..., pl.DataFrame], task: Task, *data: object) -> pl.DataFrame:
        return test(*data, task.read_table("gene_sets"), settings.adjust_for)

    sets = Step(
        "gene_sets",
        "sources",
        "A row for each gene of each gene set.",
        build=_read_gene_sets,
        settings=lambda workspace, _: [
            [(path.name, workspace.file_digest(path)) for path in settings.gene_sets],
            settings.enrichr_libraries,
        ],
        table="gene_sets",
        schema=GENE_SETS_SCHEMA,
    )
    enriched = Analysis(
        "gene_set_enrichment",
        "Gene sets that are over-represented among the genes that rise or fall.",
        enrichment.ENRICHMENT_SCHEMA,
        test=lambda task, _: enrichment.enrichment(task.read_table(_GENES), task.read_table("gene_sets")),
        draw=plain(figures.draw_enrichment),
        deps=(_GENES, "gene_sets"),
        adjust=_Q_BY_TARGET,
        shown=(
            Shown(
                "Gene sets",
                "An odds ratio above 1 means that the set has more of the rising, or falling, genes "
                "than chance would give it.",
                labels=("tissue", "target", "direction", "gene_set"),
                columns=("odds_ratio", "n_overlap", "q"),
                order=("p",),
                # Its `n` counts genes. They were tested on `analysis.min_donors`, which is 10 or more.
                share=Sharing((), exact_counts=("n_overlap",)),
            ),
        ),
        shows_donors=False,
    )
    slopes = _on_expression(
        "signature_effects",
        "Change in each gene set's score for a year of age, of biological age and of age gap.",
        signatures.SIGNATURE_SCHEMA,
        partial(with_sets, signatures.signature_effects),
        figures.draw_signatures,
        "gene_sets",
        shown=(
            Shown(
                "Gene signatures",
                "A positive change means that the set's genes are, together, expressed more with age "
                "or with the age gap (gap_adj).",
                labels=("tissue", "target", "gene_set"),
                columns=("effect_log", "q", "n"),
                order=("p",),
                axis="Change in score (log) per year",
                share=Sharing(("n",)),
            ),
        ),
        shows_donors=False,
    )
    comparison = _on_expression(
        "biological_age_comparison",
        "Whether gene signatures follow biological age more steeply than a meaningless gap would allow.",
        signatures.COMPARISON_SCHEMA,
        partial(with_sets, signatures.biological_against_calendar),
        figures.draw_age_comparison,
        "gene_sets",
        shown=(
            Shown(
                "Biological against calendar age",
                "A slope ratio above the null ratio means that the age gap says something about gene "
                "expression that age alone does not.",
                labels=("tissue",),
                columns=("slope_ratio", "null_ratio", "q", "n"),
                order=("p",),
                share=Sharing(("n",)),
            ),
        ),
        shows_donors=False,
    )
    analyses = (enriched, replace(slopes, adjust=_Q_BY_TARGET), comparison)
    return [sets, *(step for analysis in analyses for step in analysis.steps(study))]


def _on_expression(
    name: str,
    description: str,
    schema: pl.Schema,
    test: Callable[[Task, pl.DataFrame, Expression], pl.DataFrame],
    draw: Callable[[Path, pl.DataFrame], None],
    *deps: str,
    shown: tuple[Shown, ...] = (),
    shows_donors: bool = True,
) -> Analysis:
    def run(task: Task, gaps: pl.DataFrame) -> pl.DataFrame | None:
        if own_file(task.workspace, task.key) is None:
            return None
        expression = Expression.read(task.input(EXPRESSION, suffix(gaps["tissue"][0])))
        is_enough = (
            expression.matched(gaps)[0]["donor_id"].n_unique() >= task.workspace.study.analysis.min_donors
        )
        return test(task, gaps, expression) if is_enough and expression.genes else None

    return Analysis(
        name,
        description,
        schema,
        run,
        plain(draw),
        deps=(EXPRESSION, *deps),
        parts_read={EXPRESSION: own_file},
        settings=("min_donors",),
        version=2,
        shown=shown,
        shows_donors=shows_donors,
    )


def _read_gene_sets(task: Task) -> None:
    settings = task.workspace.study.analysis
    libraries = [
        *map(read_gmt, settings.gene_sets),
        *map(download_enrichr_library, settings.enrichr_libraries),
    ]
    sets = pl.concat(libraries)
    if sets["library"].n_unique() < len(libraries):
        raise HistoError("In [analysis], each library of gene sets needs genes and a file name of its own.")
    task.write_table(sets)


FEATURES = [
    analysis_feature(
        "gene expression", expression_steps, _HAS_COUNTS, assets=(EXPRESSION, _GENES, "gene_counts")
    ),
    analysis_feature(
        "curated genes",
        _curated_steps,
        _HAS_COUNTS,
        Need(lambda study: study.analysis.curated_genes, "Set analysis.curated_genes."),
        assets=("curated_genes", "gene_correlations*"),
    ),
    analysis_feature(
        "gene sets",
        _gene_set_steps,
        _HAS_COUNTS,
        _HAS_GENE_SETS,
        assets=("gene_set*", "signature_effects*", "biological_age_comparison*"),
    ),
]
