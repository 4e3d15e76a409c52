"""Steps from gene counts to genes, gene sets and signatures that follow age gaps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from histo_assets.analyses import enrichment, signatures
from histo_assets.analyses.expression import (
    GENE_COUNTS_SCHEMA,
    GENE_SCHEMA,
    Expression,
    gene_counts,
    gene_effects,
)
from histo_assets.analyses.molecular_samples import match_samples
from histo_assets.errors import HistoError
from histo_assets.reports import genes as figures
from histo_assets.sources.counts import read_counts
from histo_assets.sources.gene_sets import GENE_SETS_SCHEMA, download_enrichr_library, read_gmt
from histo_assets.steps.analyses.frame import Analysis, plain, result_step
from histo_assets.steps.analyses.inputs import read_attributes
from histo_assets.steps.slide_features import tissue_names
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.digests import digest, file_digest
from histo_assets.store.names import safe_key
from histo_assets.study import Study

_EXPRESSION = "tissue_expression"
_GENES = "gene_effects_by_tissue"
_SAMPLES_PER_PASS = 8_000
"""With GTEx's 56,200 genes, this many take about 4 GB to read."""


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
        Step(
            _EXPRESSION,
            "sources",
            "Each tissue's ln(1 + CPM), donors x expressed genes, as AnnData.",
            build=_split_counts,
            deps=("raw_slides",),
            shares={"raw_slides": _slides_that_matter},
            settings=lambda workspace, _: list(
                map(workspace.file_digest, (study.inputs.counts, study.inputs.sample_attributes))
            ),
        ),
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
    return steps + (_gene_set_steps(study) if has_gene_sets(study) else [])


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
        adjust=signatures.with_q_by_target,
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
    analyses = (enriched, replace(slopes, adjust=signatures.with_q_by_target), comparison)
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
        if _own_file(work.workspace, work.key) is None:
            return None
        expression = Expression.read(work.input(_EXPRESSION, _suffix(gaps["tissue"][0])))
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
        deps=(_EXPRESSION, *deps),
        shares={_EXPRESSION: _own_file},
        settings=("min_donors",),
    )


def _suffix(tissue: str) -> str:
    return f"/{safe_key(tissue)}.h5ad"


def _own_file(workspace: Workspace, key: str) -> str | None:
    """The digest of the tissue's expression, if it has any."""
    stamp = workspace.stamp(workspace.steps[_EXPRESSION])
    return (stamp.parts or {}).get(tissue_names(workspace).get(key, "")) if stamp else None


def _slides_that_matter(workspace: Workspace, _key: str) -> str:
    """With sample attributes, a new slide of a known tissue is no reason to read the counts again."""
    columns = ["tissue"] if workspace.study.inputs.sample_attributes else ["slide_id", "donor_id", "tissue"]
    return digest(workspace.read_table("raw_slides").select(columns).unique().sort(columns).write_csv())


def _split_counts(work: Work) -> None:
    path, slides = work.workspace.study.inputs.counts, work.read_table("raw_slides")
    assert path is not None
    attributes, matched = read_attributes(work.workspace), 0
    work.parts = {}
    for wanted in _passes(attributes, slides):
        counts = read_counts(path, wanted)
        samples = match_samples(counts.samples, slides, attributes).with_row_index().drop_nulls()
        for own in samples.partition_by("tissue"):
            draft = work.output(_suffix(tissue := own["tissue"][0]))
            Expression.from_counts(
                counts.values[own["index"].to_numpy()], own["donor_id"].to_list(), counts.genes
            ).write(draft)
            work.parts[tissue] = file_digest(draft)
        matched += len(samples)
        del counts
    work.facts["notes"] = [f"RNA samples of the study's tissues: {matched:,}, in {len(work.parts)} tissues"]


def _passes(attributes: pl.DataFrame | None, slides: pl.DataFrame) -> Iterator[list[str] | None]:
    """The samples to read at once, in whole tissues. Without attributes, the file alone names them."""
    if attributes is None:
        yield None
        return
    batch: list[str] = []
    for own in attributes.join(slides, on="tissue", how="semi").sort("tissue").partition_by("tissue"):
        if batch and len(batch) + len(own) > _SAMPLES_PER_PASS:
            yield batch
            batch = []
        batch += own["sample_id"].to_list()
    if batch:
        yield batch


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
