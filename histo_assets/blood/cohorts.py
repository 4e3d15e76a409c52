"""Blood counts to organ age gaps, for assets, commands and notebooks alike."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.blood.archs4 import read_archs4_counts, select_samples
from histo_assets.blood.archs4_labels import read_labels
from histo_assets.blood.case_control import CASE_CONTROL_SCHEMA, read_case_control, read_listed_counts
from histo_assets.blood.disease import MIN_GROUP, organ_gaps
from histo_assets.blood.model import BloodModel
from histo_assets.blood.scoring import score_counts
from histo_assets.blood.settings import BloodSettings
from histo_assets.errors import HistoError, first_few
from histo_assets.tables.counts import Counts, read_count_rows

MANIFEST_SCHEMA = pl.Schema(dict(CASE_CONTROL_SCHEMA) | {"source": pl.String, "labels": pl.String})
_ARCHS4, _OWN = "archs4", "case_control"


def score_file(
    path: Path, models: Sequence[BloodModel], ages: Mapping[str, float | None] | float, min_coverage: float
) -> pl.DataFrame:
    """`ages` is by sample, or one age for all."""
    counts = read_count_rows(path)
    if not counts.samples:
        raise HistoError(f"{path} has no samples.")
    if isinstance(ages, Mapping) and ages and not ages.keys() & set(counts.samples):
        raise HistoError(f"The metadata has none of the samples in {path}: {first_few(counts.samples)}.")
    age = [ages.get(sample) if isinstance(ages, Mapping) else ages for sample in counts.samples]
    return score_counts(counts, models, np.array(age, float), min_coverage)


def disease_manifest(settings: BloodSettings) -> tuple[pl.DataFrame, list[str]]:
    """The samples of ARCHS4 and of the user's own study, and notes on them."""
    parts, notes = [pl.DataFrame(schema=MANIFEST_SCHEMA)], []
    if settings.archs4:
        labels = read_labels(settings.archs4_labels)
        origin = f"version {labels.version}, {labels.origin}"
        found = select_samples(settings.archs4, labels)
        parts.append(found.with_columns(source=pl.lit(_ARCHS4), labels=pl.lit(origin)))
        used = found["exclusion_reason"].null_count()
        notes.append(f"ARCHS4: {used:,} of {len(found):,} blood samples are used. Disease labels: {origin}.")
    if path := settings.case_control_samples:
        parts.append(read_case_control(path).with_columns(source=pl.lit(_OWN), labels=pl.lit(path.name)))
    manifest = pl.concat(parts)
    ids = manifest.filter(pl.col("exclusion_reason").is_null())["sample_id"]
    if twice := ids.filter(ids.is_duplicated()).unique().sort().to_list():
        raise HistoError(f"These samples would count twice: {first_few(twice)}. List each once.")
    return manifest, notes


def disease_gaps(
    manifest: pl.DataFrame, models: Sequence[BloodModel], settings: BloodSettings
) -> tuple[pl.DataFrame, list[str]]:
    """Each subject's organ gaps, and notes on them."""
    samples = manifest.filter(pl.col("exclusion_reason").is_null())
    if samples.is_empty():
        raise HistoError("No sample passes the label rules. The manifest gives each one's exclusion_reason.")

    def batches() -> Iterator[Counts]:
        if settings.archs4:
            yield from read_archs4_counts(settings.archs4, samples.filter(source=_ARCHS4)["sample_id"])
        if settings.case_control_counts:
            yield read_listed_counts(settings.case_control_counts, samples.filter(source=_OWN))

    gaps, unscored = organ_gaps(batches(), samples, models, settings)
    return gaps, [f"Blood samples with too few reads to score: {first_few(unscored)}"] if unscored else []


def null_notes(results: pl.DataFrame, column: str) -> list[str]:
    weak = results.filter(~pl.col("beats_null"))[column].unique().sort().to_list()
    return [f"Blood models no better than their null: {first_few(weak)}"] if weak else []


def control_notes(effects: pl.DataFrame) -> list[str]:
    alone = effects.filter(~pl.col("has_own_controls"))["disease"].unique().sort().to_list()
    return (
        [f"Not tested, as no series has {MIN_GROUP} cases and controls: {first_few(alone)}"] if alone else []
    )
