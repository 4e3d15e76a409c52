"""Encoders compared by their clocks, on identical slides and folds."""

import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.controls import training_rows
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.settings import ClockSettings
from histo_assets.clocks.tissues import COHORT_COLUMNS, split_by_tissue
from histo_assets.errors import HistoError
from histo_assets.stats.paired import paired_errors
from histo_assets.store.features import SlideFeatures


def predictions_by_encoder(
    features: dict[str, SlideFeatures], tissue: str, settings: ClockSettings
) -> pl.DataFrame:
    """Out-of-fold ages from each encoder, for the tissue's slides that all of them embedded."""
    shared = set.intersection(*(set(of_encoder.slide_ids) for of_encoder in features.values()))
    rows = next(iter(features.values())).obs.filter(pl.col("slide_id").is_in(shared), tissue=tissue)
    usable, skipped = split_by_tissue(training_rows(rows), settings)
    if tissue not in usable:
        raise HistoError(
            f"of the slides that every encoder embedded: {skipped.get(tissue, 'there are none')}"
        )
    quick = settings.model_copy(update={"permutations": 0})
    return pl.concat(
        fit_tissue(of_encoder, usable[tissue], quick)
        .gaps.select(*COHORT_COLUMNS, "fold", "predicted_age")
        .with_columns(encoder=pl.lit(name))
        for name, of_encoder in features.items()
    )


def rank_encoders(predictions: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Best first. Differences are from the first encoder in `predictions`."""
    parts = [part.sort("slide_id") for part in predictions.partition_by("encoder")]
    predicted = {part["encoder"][0]: part["predicted_age"].to_numpy() for part in parts}
    return (
        paired_errors(parts[0], predicted, seed)
        .rename({"model": "encoder"})
        .with_columns(
            rank=pl.col("mae_years").rank("min").cast(pl.Int64), age_kind=pl.lit(age_kind_of(parts[0]))
        )
        .sort("rank", "encoder")
    )
