"""Features and a metadata table to clocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from tqdm import tqdm

from histo_assets.api.inputs import PathLike, as_path
from histo_assets.api.outputs import FIT_TABLES, UNUSED_SCHEMA, fit_outputs
from histo_assets.clocks.clock import Clock, clock_files, write_clock
from histo_assets.clocks.controls import with_controls
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.settings import ClockSettings
from histo_assets.clocks.tissues import choose_training
from histo_assets.donors.exclusions import Exclusions
from histo_assets.errors import HistoError, first_few
from histo_assets.store.exports import write_csv
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.donor_values import with_donors_values
from histo_assets.tables.matching import match, respell
from histo_assets.tables.metadata import METADATA_SCHEMA


@dataclass(frozen=True)
class Fitted:
    """What `fit` gives."""

    clocks: dict[str, Clock]
    """By tissue."""
    metrics: pl.DataFrame
    age_gaps: pl.DataFrame
    unused: pl.DataFrame
    """`slide_id` and `reason` of each slide or row that no clock used."""
    notes: list[str]
    """What was matched and what was left out."""
    failures: Mapping[str, object]
    """By slide, the files in a folder of features that could not be read."""
    _inputs: Sequence[Path] = ()

    def __repr__(self) -> str:
        """Without the age gaps, so that a saved notebook holds no donor's age."""
        line = "{tissue}: MAE {mae_years:.2f} years; guessing the mean, {baseline_mae_years:.2f}; {verdict}"
        lines = [line.format(**row) for row in self.metrics.rows(named=True)]
        return "\n".join(lines + self.notes)

    def write(self, folder: PathLike) -> None:
        """metrics.csv, age_gaps.csv, unused.csv and clocks/<tissue>.clock, in place of an earlier fit's."""
        with fit_outputs(as_path(folder), self._inputs).writing() as draft:
            for name in FIT_TABLES:
                write_csv(getattr(self, name.removesuffix(".csv")), draft(name))
            for tissue, name in clock_files(self.clocks).items():
                write_clock(self.clocks[tissue], draft(name))


def fit_clocks(
    features: SlideFeatures, metadata: pl.DataFrame, settings: ClockSettings, exclusions: Exclusions
) -> Fitted:
    features = respell(features, metadata)
    matching = match(features.slide_ids, metadata)
    notes = [*matching.describe(), *features.notes]
    # Without the user's own columns, whose names may be any.
    known = metadata.select(name for name in METADATA_SCHEMA if name in metadata.columns)
    rows = with_donors_values(known).filter(pl.col("slide_id").is_in(matching.matched))
    reasons = dict(exclusions.apply(rows).rows())
    if reasons:
        notes.append(f"Excluded: {len(reasons):,} ({first_few(list(reasons))})")
    if ageless := rows.filter(pl.col("age").is_null())["slide_id"].to_list():
        notes.append(f"Rows without an age: {len(ageless):,} ({first_few(ageless)})")
    reasons |= dict.fromkeys(ageless, "no age")
    rows = rows.filter(~pl.col("slide_id").is_in(list(reasons)))
    training = choose_training(features, with_controls(rows, metadata, settings.controls), settings)
    usable, skipped, notes = training.usable, training.skipped, notes + training.notes
    if not usable:
        raise HistoError("\n".join(["No clock can be fitted.", *notes]))
    reasons |= {
        slide: skipped[tissue]
        for slide, tissue in rows.select("slide_id", "tissue").rows()
        if tissue in skipped
    }
    reasons |= dict.fromkeys(matching.without_row, "no metadata row")
    reasons |= dict.fromkeys(matching.without_slide, "no features")
    reasons |= {slide_id: str(error) for slide_id, error in features.failures.items()}

    fits = {
        tissue: fit_tissue(features, of_tissue, settings)
        for tissue, of_tissue in tqdm(usable.items(), unit="tissue", disable=None, leave=False)
    }
    return Fitted(
        clocks={tissue: fit.clock for tissue, fit in fits.items()},
        metrics=pl.concat(fit.metrics for fit in fits.values()),
        age_gaps=pl.concat(fit.gaps for fit in fits.values()),
        unused=pl.DataFrame(list(reasons.items()), schema=UNUSED_SCHEMA, orient="row"),
        notes=notes,
        failures=features.failures,
    )
