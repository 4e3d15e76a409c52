"""Synthetic gene counts, sample attributes and gene sets, in GTEx's and MSigDB's formats."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.demo.plan import DemoPlan

COUNTS_FILE, SAMPLES_FILE, GENE_SETS_FILE = "gene_reads.gct.gz", "SampleAttributesDS.txt", "gene_sets.gmt"
CURATED_FILE = "curated_genes.gmt"
GENES = [f"SYN{number:04}" for number in range(1, 601)]
GENE_SETS = {
    name: GENES[30 * at : 30 * (at + 1)]
    for at, name in enumerate(
        ["APPARENT_AGE_UP", "APPARENT_AGE_DOWN", "CALENDAR_AGE_UP", *(f"UNRELATED_{n}" for n in range(1, 8))]
    )
}
LOG_CHANGE_PER_YEAR = 0.03


def write_gct(path: Path, samples: Sequence[str], counts: np.ndarray, genes: Sequence[str] = GENES) -> None:
    """`counts` is samples x genes."""
    table = pl.DataFrame(
        {"Name": [f"ENSG9{number:010}.1" for number in range(len(genes))], "Description": genes}
    ).hstack(pl.DataFrame(counts.T.astype(np.int64), schema=list(samples), orient="row"))
    text = f"#1.2\n{len(genes)}\t{len(samples)}\n" + table.write_csv(separator="\t")
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def sample_ids(slides: pl.DataFrame, batch: str) -> list[str]:
    return [f"{slide_id}-SM-{batch}{at:04}" for at, slide_id in enumerate(slides["slide_id"])]


def write_expression(plan: DemoPlan) -> None:
    """A sample for each slide. Three gene sets follow age; the other genes follow nothing."""
    rng, slides = plan.rng("expression"), plan.slides
    apparent, calendar = (slides.select(pl.col(name) - 45).to_numpy() for name in ("apparent_age", "age"))
    up, down, with_calendar = (np.isin(GENES, genes) for genes in list(GENE_SETS.values())[:3])
    # The changing genes hold enough of the reads to shift every other gene's share of them.
    levels = rng.normal(6, 1, len(GENES))
    change = LOG_CHANGE_PER_YEAR * (apparent * up - apparent * down + calendar * with_calendar)
    depth = rng.uniform(0.5, 2, (len(slides), 1))
    counts = rng.poisson(depth * np.exp(levels + change + rng.normal(0, 0.15, change.shape)))
    samples = sample_ids(slides, "R")
    write_gct(plan.inputs / COUNTS_FILE, samples, counts)
    attributes = {
        "SAMPID": samples,
        "SMTS": slides["tissue"].str.split(" - ").list.first(),
        "SMTSD": slides["tissue"],
    }
    pl.DataFrame(attributes).write_csv(plan.inputs / SAMPLES_FILE, separator="\t")
    curated = {name: GENE_SETS[name][:5] for name in list(GENE_SETS)[:4]}
    for file, sets in ((GENE_SETS_FILE, GENE_SETS), (CURATED_FILE, curated)):
        lines = ("\t".join([name, "synthetic", *genes]) + "\n" for name, genes in sets.items())
        (plan.inputs / file).write_text("".join(lines))
