"""Apply blood models to new counts. Each sample is scored by itself."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.blood.model import BloodCard, BloodModel
from histo_assets.errors import HistoError, first_few
from histo_assets.tables.counts import Counts, log_cpm, sum_columns

SCORES_SCHEMA = pl.Schema(
    {
        "sample_id": pl.String,
        "tissue": pl.String,
        "status": pl.String,
        "blood_gap": pl.Float64,
        "beats_null": pl.Boolean,
        "is_age_adjusted": pl.Boolean,
        "gene_coverage": pl.Float64,
        "expression_distance": pl.Float64,
        "age_kind": pl.String,
    }
)
OK, TOO_FEW_READS = "ok", "too_few_reads"
MIN_READS_PER_GENE = 20
MIN_DETECTED = 0.5


def score_counts(
    counts: Counts, models: Sequence[BloodModel], age: np.ndarray, min_coverage: float
) -> pl.DataFrame:
    """A row for each model and sample. `age` is NaN where unknown."""
    return pl.concat(_score(counts, model, age, min_coverage) for model in models)


def _score(counts: Counts, model: BloodModel, age: np.ndarray, min_coverage: float) -> pl.DataFrame:
    card = model.card
    targets = _match_genes(counts, card)
    is_present = np.isin(np.arange(len(card.genes)), targets)
    if is_present.mean() < min_coverage:
        absent = first_few([card.genes[at] for at in np.flatnonzero(~is_present)])
        raise HistoError(
            f"Too few genes: the counts have {is_present.sum():,} of the {len(card.genes):,} genes of the "
            f"{card.tissue} model, and it needs {min_coverage:.0%}. Absent: {absent}. "
            "Give unfiltered counts of human genes, by symbol or Ensembl id."
        )
    values = sum_columns(counts.values, targets, len(card.genes))
    reads = values.sum(axis=1, dtype=np.float64)
    # As in training, depth is all reads; but a file with more or fewer genes must not shift every CPM.
    others = np.minimum(counts.values.sum(axis=1, dtype=np.float64) - reads, card.max_other_reads * reads)
    depth = (reads + others) / max(1 - model.read_share[~is_present].sum(), 1e-6)
    scaled = model.transform.apply(log_cpm(values, depth), age)[:, is_present]
    is_usable = (reads >= MIN_READS_PER_GENE * is_present.sum()) & (
        np.count_nonzero(values, axis=1) >= MIN_DETECTED * is_present.sum()
    )
    gap = scaled @ model.weights[is_present] + card.intercept
    return pl.DataFrame(
        {
            "sample_id": counts.samples,
            "tissue": card.tissue,
            "status": np.where(is_usable, OK, TOO_FEW_READS),
            "blood_gap": np.where(is_usable, gap, np.nan),
            "beats_null": card.beats_null,
            "is_age_adjusted": np.isfinite(age) & card.settings.remove_age,
            "gene_coverage": is_present.mean(),
            "expression_distance": np.sqrt(np.square(scaled).mean(axis=1, dtype=np.float64)),
            "age_kind": card.age_kind,
        },
        nan_to_null=True,
    )


def _match_genes(counts: Counts, card: BloodCard) -> np.ndarray:
    """For each of the file's genes, the model's gene or -1. Ids come first, since symbols get renamed."""
    by_symbol = {gene.upper(): at for at, gene in enumerate(card.genes)}
    by_id = {gene_id: at for at, ids in enumerate(card.ensembl_ids) for gene_id in ids}
    return np.array(
        [
            next((by_id[gene_id] for gene_id in ids if gene_id in by_id), by_symbol.get(gene.upper(), -1))
            for gene, ids in zip(counts.genes, counts.ensembl_ids, strict=True)
        ],
        dtype=np.int64,
    )
