"""The step that splits gene counts into each tissue's expression."""

from collections.abc import Iterator

import polars as pl

from histo_assets.analyses.expression.genes import Expression
from histo_assets.analyses.molecular_samples import match_samples
from histo_assets.analyses.steps.survey import read_attributes
from histo_assets.clocks.steps.features import tissue_names
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.store.digests import digest, file_digest
from histo_assets.store.names import safe_key
from histo_assets.study import Study
from histo_assets.tables.counts import read_counts

EXPRESSION = "tissue_expression"
_SAMPLES_PER_PASS = 8_000
"""With GTEx's 56,200 genes, this many take about 4 GB to read."""


def expression_step(study: Study) -> Step:
    return Step(
        EXPRESSION,
        "sources",
        "Each tissue's ln(1 + CPM), donors x expressed genes, as AnnData.",
        build=_split_counts,
        deps=("raw_slides",),
        parts_read={"raw_slides": _slides_that_matter},
        settings=lambda workspace, _: [
            *map(workspace.file_digest, (study.inputs.counts, study.inputs.sample_attributes)),
            study.analysis.library_size,
        ],
    )


def suffix(tissue: str) -> str:
    return f"/{safe_key(tissue)}.h5ad"


def own_file(workspace: Workspace, key: str) -> str | None:
    """The digest of the tissue's expression, if it has any."""
    stamp = workspace.stamp(workspace.steps[EXPRESSION])
    return (stamp.parts or {}).get(tissue_names(workspace).get(key, "")) if stamp else None


def _slides_that_matter(workspace: Workspace, _key: str) -> str:
    """With sample attributes, a new slide of a known tissue is no reason to read the counts again."""
    columns = ["tissue"] if workspace.study.inputs.sample_attributes else ["slide_id", "donor_id", "tissue"]
    return digest(workspace.read_table("raw_slides").select(columns).unique().sort(columns).write_csv())


def _split_counts(task: Task) -> None:
    path, slides = task.workspace.study.inputs.counts, task.read_table("raw_slides")
    assert path is not None
    attributes, matched = read_attributes(task.workspace), 0
    task.parts = {}
    for wanted in _passes(attributes, slides):
        counts = read_counts(path, wanted)
        samples = match_samples(counts.samples, slides, attributes).with_row_index().drop_nulls()
        for of_tissue in samples.partition_by("tissue"):
            draft = task.output(suffix(tissue := of_tissue["tissue"][0]))
            Expression.from_counts(
                counts.values[of_tissue["index"].to_numpy()],
                of_tissue["donor_id"].to_list(),
                counts.genes,
                task.workspace.study.analysis.library_size,
            ).write(draft)
            task.parts[tissue] = file_digest(draft)
        matched += len(samples)
        del counts
    task.details["notes"] = [f"RNA samples of the study's tissues: {matched:,}, in {len(task.parts)} tissues"]


def _passes(attributes: pl.DataFrame | None, slides: pl.DataFrame) -> Iterator[list[str] | None]:
    """The samples to read at once, in whole tissues. Without attributes, the file alone names them."""
    if attributes is None:
        yield None
        return
    batch: list[str] = []
    for of_tissue in attributes.join(slides, on="tissue", how="semi").sort("tissue").partition_by("tissue"):
        if batch and len(batch) + len(of_tissue) > _SAMPLES_PER_PASS:
            yield batch
            batch = []
        batch += of_tissue["sample_id"].to_list()
    if batch:
        yield batch
