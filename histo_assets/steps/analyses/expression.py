"""Steps from gene counts to genes, gene sets and signatures that follow age gaps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses import enrichment, signatures
from histo_assets.analyses.association import with_q_within
from histo_assets.analyses.expression import (
    GENE_COUNTS_SCHEMA,
    GENE_SCHEMA,
    Expression,
    gene_counts,
    gene_effects,
)
from histo_assets.analyses.gene_correlations import GENE_CORRELATION_SCHEMA, gene_correlations
from histo_assets.errors import HistoError
from histo_assets.reports import genes as figures
from histo_assets.sources.gene_sets import GENE_SETS_SCHEMA, download_enrichr_library, read_gmt
from histo_assets.steps.analyses.counts import EXPRESSION, expression_step, own_file, suffix
from histo_assets.steps.analyses.frame import Analysis, plain, result_step
from histo_assets.steps.sources import source_step
from histo_assets.steps.step import Step, Work
from histo_assets.study import Study

_Q_BY_TARGET = partial(with_q_within, "target")
_GENES = "gene_effects_by_tissue"


def has_gene_sets(study: Study) -> bool:
    return bool(study.analysis.gene_sets or study.analysis.enrichr_libraries)


def expression_steps(study: Study) -> list[Step]:
    genes = _on_expression(
        "gene_effects",
        "Change in each gene's log expression for a year of age, and for a year of age gap.",
        GENE_SCHEMA,
        lambda _work, gaps, expression: gene_effects(gaps, expression, study.analysis.adjust_for),
        figures.draw_gene_counts,
    )
    steps = [
        expression_step(study),
        replace(genes.tissue_step(study), table="gene_effects"),
        result_step(
            study,
            "gene_counts",
            "How many genes rise and fall with age and with the age gap, in each tissue.",
            GENE_COUNTS_SCHEMA,
            lambda work, _: gene_counts(work.workspace.read_table(_GENES)),
            genes.draw,
            deps=(_GENES,),
        ),
    ]
    steps += _curated_steps(study, path) if (path := study.analysis.curated_genes) else []
    return steps + (_gene_set_steps(study) if has_gene_sets(study) else [])


def _curated_steps(study: Study, path: Path) -> list[Step]:
    listed = source_step(
        "curated_genes", "The genes to correlate one by one.", path, read_gmt, GENE_SETS_SCHEMA
    )
    correlations = _on_expression(
        "gene_correlations",
        "Spearman's correlation of each curated gene with the age gap.",
        GENE_CORRELATION_SCHEMA,
        lambda work, gaps, expression: gene_correlations(
            gaps, expression, work.read_table("curated_genes"), study.analysis.adjust_for
        ),
        figures.draw_gene_correlations,
        "curated_genes",
    )
    return [listed, *correlations.steps(study)]


def _gene_set_steps(study: Study) -> list[Step]:
    settings = study.analysis

    def with_sets(test: Callable[..., pl.DataFrame], work: Work, *data: object) -> pl.DataFrame:
        return test(*data, work.read_table("gene_sets"), settings.adjust_for)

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
        test=lambda work, _: enrichment.enrichment(work.read_table(_GENES), work.read_table("gene_sets")),
        draw=plain(figures.draw_enrichment),
        deps=(_GENES, "gene_sets"),
        adjust=_Q_BY_TARGET,
    )
    slopes = _on_expression(
        "signature_effects",
        "Change in each gene set's score for a year of age, of biological age and of age gap.",
        signatures.SIGNATURE_SCHEMA,
        partial(with_sets, signatures.signature_effects),
        figures.draw_signatures,
        "gene_sets",
    )
    comparison = _on_expression(
        "biological_age_comparison",
        "Whether gene signatures follow biological age more steeply than a meaningless gap would allow.",
        signatures.COMPARISON_SCHEMA,
        partial(with_sets, signatures.biological_against_calendar),
        figures.draw_age_comparison,
        "gene_sets",
    )
    analyses = (enriched, replace(slopes, adjust=_Q_BY_TARGET), comparison)
    return [sets, *(step for analysis in analyses for step in analysis.steps(study))]


def _on_expression(
    name: str,
    description: str,
    schema: pl.Schema,
    test: Callable[[Work, pl.DataFrame, Expression], pl.DataFrame],
    draw: Callable[[Path, pl.DataFrame], None],
    *deps: str,
) -> Analysis:
    def run(work: Work, gaps: pl.DataFrame) -> pl.DataFrame | None:
        if own_file(work.workspace, work.key) is None:
            return None
        expression = Expression.read(work.input(EXPRESSION, suffix(gaps["tissue"][0])))
        is_enough = (
            expression.matched(gaps)[0]["donor_id"].n_unique() >= work.workspace.study.analysis.min_donors
        )
        return test(work, gaps, expression) if is_enough and expression.genes else None

    return Analysis(
        name,
        description,
        schema,
        run,
        plain(draw),
        deps=(EXPRESSION, *deps),
        shares={EXPRESSION: own_file},
        settings=("min_donors",),
        version=2,
    )


def _read_gene_sets(work: Work) -> None:
    settings = work.workspace.study.analysis
    libraries = [
        *map(read_gmt, settings.gene_sets),
        *map(download_enrichr_library, settings.enrichr_libraries),
    ]
    sets = pl.concat(libraries)
    if sets["library"].n_unique() < len(libraries):
        raise HistoError("In [analysis], each library of gene sets needs genes and a file name of its own.")
    work.write_table(sets)
