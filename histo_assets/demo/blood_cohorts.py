"""Synthetic blood, and disease cohorts in ARCHS4's layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SIGNAL_TISSUES = ("Lung", "Liver")
"""A set of blood genes follows each one's own offset. Muscle leaves no trace in blood."""
DISEASE, DISEASE_TISSUE, DISEASE_YEARS = "Cystic fibrosis", "Lung", 6.0
BATCH_DISEASE, UNCONTROLLED_DISEASE = "Crohn's disease", "Stroke"
"""Neither changes anything, but their cases come from series whose batch effect looks like ageing."""

_SERIES: dict[str, tuple[float, dict[str, int]]] = {
    "GSE9000001": (0, {"cystic fibrosis": 22, "healthy": 25}),
    "GSE9000002": (-3, {"Cystic Fibrosis (CF)": 18, "Healthy control": 25}),
    "GSE9000003": (8, {"Crohn's disease": 30, "normal": 12}),
    "GSE9000004": (8, {"ischemic stroke": 22}),
    "GSE9000005": (0, {"sepsis": 4}),
}
"""The batch effect in years, and the samples under each label."""
_SET_GENES = 40
_LOG_PER_YEAR, _NOISE_SD, _OFFSET_SD = 0.05, 0.2, 4.0


@dataclass(frozen=True)
class Blood:
    baseline: np.ndarray
    loadings: np.ndarray
    """Log expression for a year of each signal tissue's offset, then of age."""

    @classmethod
    def random(cls, n_genes: int, rng: np.random.Generator) -> Blood:
        sets = rng.choice(n_genes, (len(SIGNAL_TISSUES) + 1, _SET_GENES), replace=False)
        loadings = np.zeros((len(sets), n_genes))
        np.put_along_axis(loadings, sets, rng.choice([-_LOG_PER_YEAR, _LOG_PER_YEAR], sets.shape), axis=1)
        loadings[-1] /= 4
        return cls(rng.normal(0, 1, n_genes), loadings)

    def counts(self, offsets: np.ndarray, age: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """People x genes, from people x signal tissues."""
        logs = self.baseline + np.column_stack([offsets, age - 45]) @ self.loadings
        rates = np.exp(rng.normal(logs, _NOISE_SD))
        return rng.poisson(rates / rates.sum(axis=1, keepdims=True) * rng.uniform(1e6, 3e6, (len(age), 1)))


def write_cohorts(
    path: Path, blood: Blood, symbols: Sequence[str], ids: Sequence[str], rng: np.random.Generator
) -> None:
    people = [
        (series, batch, label)
        for series, (batch, groups) in _SERIES.items()
        for label, size in groups.items()
        for _ in range(size)
    ]
    series, batches, labels = zip(*people, strict=True)
    age = rng.integers(25, 70, len(people))
    offsets = rng.normal(np.array(batches)[:, None], _OFFSET_SD, (len(people), len(SIGNAL_TISSUES)))
    is_ill = np.array([label.lower().startswith(DISEASE.lower()) for label in labels])
    offsets[is_ill, SIGNAL_TISSUES.index(DISEASE_TISSUE)] += DISEASE_YEARS
    characteristics = [
        f"tissue: whole blood,disease state: {label},age: {years}"
        for label, years in zip(labels, age, strict=True)
    ]
    samples = {"series_id": series, "characteristics_ch1": characteristics}
    write_archs4(path, blood.counts(offsets, age, rng), symbols, ids, samples)


def write_archs4(
    path: Path,
    counts: np.ndarray,
    symbols: Sequence[str],
    ids: Sequence[str],
    samples: Mapping[str, Sequence],
) -> None:
    """`counts` is samples x genes. Fields that `samples` lacks get ordinary values."""
    import h5py

    n = len(counts)
    ordinary: dict[str, Iterable[object]] = {
        "geo_accession": [f"GSM{9_000_001 + at}" for at in range(n)],
        "source_name_ch1": ["synthetic"] * n,
        "instrument_model": ["Illumina HiSeq 2500"] * n,
        "readsaligned": counts.sum(axis=1).astype(np.uint32),
        "singlecellprobability": np.full(n, 0.002),
    }
    with h5py.File(path, "w") as file:
        chunks = (min(2000, len(symbols)), 1)
        file.create_dataset("data/expression", data=counts.T, dtype="u4", chunks=chunks, compression="gzip")
        file["meta/genes/symbol"], file["meta/genes/ensembl_gene_id"] = list(symbols), list(ids)
        for name, values in {**ordinary, **samples}.items():
            file[f"meta/samples/{name}"] = list(values)
