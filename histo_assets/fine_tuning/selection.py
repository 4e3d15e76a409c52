"""Choose slides evenly over organ, age bracket and sex."""

import polars as pl

from histo_assets.age_kinds import age_step
from histo_assets.errors import HistoError
from histo_assets.fine_tuning.settings import FineTuning
from histo_assets.store.digests import digest

TRAINING, VALIDATION = "training", "validation"


def choose_slides(cohort: pl.DataFrame, settings: FineTuning) -> pl.DataFrame:
    """Even decades of age train and odd ones validate, so no donor is on both sides.

    A slide's turn follows from its id alone, so most new slides leave the choice as it was.
    """
    step = age_step(cohort["age"])
    decade = (pl.col("age").min().over("donor_id") // step).cast(pl.Int64)
    is_training = decade % 2 == 0
    quota = (
        pl.when(is_training)
        .then(settings.slides_per_stratum)
        .otherwise(settings.validation_slides_per_stratum)
    )
    turns = pl.Series([digest([settings.seed, slide_id]) for slide_id in cohort["slide_id"]], dtype=pl.String)
    chosen = (
        cohort.with_columns(
            split=pl.when(is_training).then(pl.lit(TRAINING)).otherwise(pl.lit(VALIDATION)),
            age_bracket=pl.format("{}-{}", decade * 10, decade * 10 + 9)
            if step == 10
            else (decade * step).round(1).cast(pl.String),
            quota=quota,
            turn=turns,
        )
        .filter(pl.col("turn").rank("ordinal").over("organ", "age_bracket", "sex") <= pl.col("quota"))
        .select("slide_id", "donor_id", "organ", "age_bracket", "sex", "split")
        .sort("slide_id")
    )
    organs = chosen.filter(split=TRAINING)["organ"].unique()
    chosen = chosen.filter(pl.col("organ").is_in(organs.implode()))
    if len(organs) < 2:
        raise HistoError("Fine-tuning needs two organs or more from donors in their 20s, 40s, 60s or 80s.")
    if VALIDATION not in chosen["split"]:
        raise HistoError("Fine-tuning needs donors in their 30s, 50s or 70s, to validate on.")
    return chosen
