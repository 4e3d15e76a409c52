"""Apply a clock. A slide's score never depends on the slides scored with it."""

import numpy as np
import polars as pl

from histo_assets.clocks.clock import Clock
from histo_assets.clocks.covariates import covariate_columns
from histo_assets.errors import HistoError, SlideStatus, first_few
from histo_assets.recipe import Recipe
from histo_assets.store.features import SlideFeatures

SCORES_SCHEMA = pl.Schema(
    {
        "slide_id": pl.String,
        "status": pl.String,
        "predicted_age": pl.Float64,
        "lower": pl.Float64,
        "upper": pl.Float64,
        "n_tiles": pl.Int64,
        "age": pl.Float64,
        "age_kind": pl.String,
        "gap": pl.Float64,
        "clock_tissue": pl.String,
        "clock_age_kind": pl.String,
        "reason": pl.String,
    }
)


def check_recipe(clock: Clock, recipe: Recipe | None) -> None:
    if (needed := clock.card.recipe) is None:
        return
    if recipe is None:
        raise HistoError(
            f"This clock needs features made with {needed.encoder.name}, and these do not say how they were "
            "made. Score the slides, or the h5ad file that `histo embed` wrote."
        )
    if differences := recipe.differences(needed):
        raise HistoError(f"These features were made another way than the clock's ({'; '.join(differences)}).")


def score_features(
    clock: Clock, features: SlideFeatures, metadata: pl.DataFrame | None = None
) -> pl.DataFrame:
    check_recipe(clock, features.recipe)
    rows = features.obs.select("slide_id", pl.col("^n_tiles$").cast(pl.Int64, strict=False))
    if metadata is not None:
        rows = rows.join(metadata, on="slide_id", how="left", maintain_order="left")
    design = np.hstack(
        [_clock_columns(clock, features), covariate_columns(rows, clock.card.covariate_levels)]
    )
    predicted = clock.model.predict(design)[:, 0]
    scores = as_scores(
        rows.with_columns(
            status=pl.lit(SlideStatus.OK.value),
            predicted_age=predicted,
            lower=predicted - clock.card.interval_years,
            upper=predicted + clock.card.interval_years,
            clock_tissue=pl.lit(clock.card.tissue),
            clock_age_kind=pl.lit(clock.card.age_kind),
        )
    )
    return scores.with_columns(gap=pl.col("predicted_age") - pl.col("age"))


def as_scores(rows: pl.DataFrame) -> pl.DataFrame:
    """Exactly the columns of a scores table, empty where the rows lack them."""
    return pl.concat([SCORES_SCHEMA.to_frame(), rows], how="diagonal").select(*SCORES_SCHEMA)


def _clock_columns(clock: Clock, features: SlideFeatures) -> np.ndarray:
    exact = {name: column for column, name in enumerate(features.names)}
    loose = {name.casefold(): column for name, column in exact.items()}
    position = {name: exact.get(name, loose.get(name.casefold())) for name in clock.card.feature_names}
    if absent := [name for name, column in position.items() if column is None]:
        raise HistoError(f"The features lack columns that the clock needs: {first_few(absent)}.")
    return features.values[:, np.array(list(position.values()))]
