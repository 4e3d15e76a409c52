"""Apply a clock. A slide's score never depends on the slides scored with it."""

import numpy as np
import polars as pl

from histo_assets.clocks.clock import Clock
from histo_assets.clocks.covariates import covariate_columns, require_covariates
from histo_assets.errors import HistoError, SlideError, SlideStatus, first_few
from histo_assets.recipe import Recipe
from histo_assets.stats.ridge import LinearModel
from histo_assets.store.features import SlideFeatures

FAR_FROM_TRAINING = "far_from_training"

_POSSIBLE_AGES = (-20, 130)
_ROWS_IN_CACHE = 32

SCORES_SCHEMA = pl.Schema(
    {
        "slide_id": pl.String,
        "status": pl.String,
        "predicted_age": pl.Float64,
        "lower": pl.Float64,
        "upper": pl.Float64,
        "n_tiles": pl.Int64,
        "donor_id": pl.String,
        "age": pl.Float64,
        "age_kind": pl.String,
        "gap": pl.Float64,
        "distance": pl.Float64,
        "tolerance_years": pl.Float64,
        "sampling_error_years": pl.Float64,
        "n_tiles_on_slide": pl.Int64,
        "tile_age_sd_years": pl.Float64,
        "clock_tissue": pl.String,
        "clock_version": pl.String,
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
    check_covariates(clock, metadata)
    return apply_clock(clock, features, metadata)


def with_donors_values(metadata: pl.DataFrame) -> pl.DataFrame:
    """A donor has one age and sex, even if only one of their rows gives it."""
    if "donor_id" not in metadata.columns:
        return metadata
    values = pl.col("^(age|age_kind|sex)$")
    of_donor = pl.when(pl.col("donor_id").is_not_null()).then(values.drop_nulls().first().over("donor_id"))
    return metadata.with_columns(of_donor.otherwise(values))


def check_covariates(clock: Clock, metadata: pl.DataFrame | None) -> None:
    """Of the whole table, so that a slide with an empty cell fares the same alone as in a batch."""
    require_covariates(pl.DataFrame() if metadata is None else metadata, list(clock.card.covariate_levels))


def apply_clock(clock: Clock, features: SlideFeatures, metadata: pl.DataFrame | None) -> pl.DataFrame:
    """For callers that have checked the recipe and the covariates."""
    rows = features.obs.select("slide_id", pl.col("^n_tiles$").cast(pl.Int64, strict=False))
    if metadata is not None:
        rows = rows.join(with_donors_values(metadata), on="slide_id", how="left", maintain_order="left")
    predicted, distance = _ages_and_distances(
        clock, features, covariate_columns(rows, clock.card.covariate_levels)
    )
    is_far = (pl.col("distance") > 1) | ~pl.col("predicted_age").is_between(*_POSSIBLE_AGES)
    scores = as_scores(
        rows.with_columns(predicted_age=predicted, distance=distance).with_columns(
            status=pl.when(is_far).then(pl.lit(FAR_FROM_TRAINING)).otherwise(pl.lit(SlideStatus.OK.value)),
            reason=pl.when(is_far).then(
                pl.lit("unlike the training slides (tissue, stain or scanner?), so the interval may not hold")
            ),
            clock_version=pl.lit(clock.version),
            lower=predicted - clock.card.interval_years,
            upper=predicted + clock.card.interval_years,
            clock_tissue=pl.lit(clock.card.tissue),
            clock_age_kind=pl.lit(clock.card.age_kind),
        )
    )
    return scores.with_columns(gap=pl.col("predicted_age") - pl.col("age"))


def failed_scores(slide_id: str, error: SlideError) -> pl.DataFrame:
    return as_scores(
        pl.DataFrame({"slide_id": slide_id, "status": error.status.value, "reason": error.reason})
    )


def slide_recipe(clock: Clock) -> Recipe:
    if clock.card.recipe is None:
        raise HistoError(
            f"The {clock.card.tissue} clock was fitted on features made elsewhere, so it cannot score "
            "slides. Give it a feature file with the same columns."
        )
    return clock.card.recipe


def require_linear(clock: Clock) -> None:
    if not isinstance(clock.model, LinearModel):
        raise HistoError(
            f"Age maps and a tolerance need a linear clock, whose age is the mean of its tiles' ages. "
            f"The {clock.card.tissue} clock is {clock.card.settings.regressor}."
        )


def tile_ages(clock: Clock, tile_features: np.ndarray, row: pl.DataFrame) -> np.ndarray:
    """`row` is the slide's metadata, for a clock with covariates."""
    covariates = covariate_columns(row, clock.card.covariate_levels).repeat(len(tile_features), axis=0)
    return clock.model.predict(np.hstack([tile_features, covariates]))[:, 0]


def as_scores(rows: pl.DataFrame) -> pl.DataFrame:
    """Exactly the columns of a scores table, empty where the rows lack them."""
    return pl.concat([SCORES_SCHEMA.to_frame(), rows], how="diagonal").select(*SCORES_SCHEMA)


def _ages_and_distances(clock: Clock, features: SlideFeatures, covariates: np.ndarray) -> np.ndarray:
    """Each slide is a matrix of its own: the last digits of a product depend on how many rows it has."""
    columns, found = _clock_columns(clock, features), np.empty((2, len(covariates)))
    for start in range(0, len(covariates), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        # Unlike indexing, `take` keeps each row contiguous.
        design = np.hstack([features.values[rows].take(columns, axis=1), covariates[rows]])[:, None]
        is_linear = isinstance(clock.model, LinearModel)
        found[0, rows] = np.ravel(
            clock.model.predict(design) if is_linear else list(map(clock.model.predict, design))
        )
        found[1, rows] = clock.training_range.distance(design[..., : len(columns)]).ravel()
    return found


def _clock_columns(clock: Clock, features: SlideFeatures) -> np.ndarray:
    exact = {name: column for column, name in enumerate(features.names)}
    loose = {name.casefold(): column for name, column in exact.items()}
    position = {name: exact.get(name, loose.get(name.casefold())) for name in clock.card.feature_names}
    if absent := [name for name, column in position.items() if column is None]:
        raise HistoError(f"The features lack columns that the clock needs: {first_few(absent)}.")
    return np.array(list(position.values()))


def metadata_row(slide_id: str, metadata: pl.DataFrame | None) -> pl.DataFrame:
    row = pl.DataFrame({"slide_id": [slide_id]})
    return row if metadata is None else row.join(with_donors_values(metadata), on="slide_id", how="left")
