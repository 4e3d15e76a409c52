"""Apply a clock. A slide's score never depends on the slides scored with it."""

import re
from typing import Self

import numpy as np
import polars as pl

from histo_assets.clocks.age_trend import AgeTrend
from histo_assets.clocks.clock import Clock, ClockCard
from histo_assets.clocks.covariates import covariate_columns, require_covariates
from histo_assets.clocks.looks import odd_looks
from histo_assets.errors import HistoError, SlideError, SlideStatus, first_few
from histo_assets.recipe import Recipe
from histo_assets.settings import Settings
from histo_assets.stats.ridge import LinearModel
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.donor_values import with_donors_values
from histo_assets.tables.feature_folders import UNNAMED
from histo_assets.tables.spelling import header_key
from histo_assets.verdicts import NOT_FINDINGS

FAR_FROM_TRAINING, AGE_OUTSIDE_TRAINING = "far_from_training", "age_outside_training"

_POSSIBLE_AGES, _OLD_AGE = (-20, 130), 40
"""Of people. They shrink for a clock whose oldest donors are younger than that, such as mice."""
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
        "gap_adj": pl.Float64,
        "gap_percentile": pl.Float64,
        "clock_verdict": pl.String,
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
    check_features(clock, features)
    check_covariates(clock, metadata)
    return with_gaps(apply_clock(clock, features, metadata), Expectation.of(clock.card))


def check_features(clock: Clock, features: SlideFeatures) -> None:
    check_recipe(clock, features.recipe)
    # A folder's columns have no names of their own, so any encoder's would match the clock's.
    card = clock.card
    if card.recipe or not (
        sources := [source for source in (card.feature_source, features.source) if source]
    ):
        return
    if len(features.names) != len(card.feature_names):
        raise HistoError(
            f"The clock was fitted on {len(card.feature_names):,} features, and these are "
            f"{len(features.names):,}, so they come from another encoder."
        )
    # STAMP adds a hash of its own code to the encoder's name.
    if len({header_key(re.sub(r"-[0-9a-f]{8}$", "", name)) for name in sources if name != UNNAMED}) > 1:
        raise HistoError(f"The clock was fitted on features of {sources[0]}, and these are of {sources[1]}.")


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
    card = clock.card
    lower, upper = card.interval(predicted)
    scores = as_scores(
        rows.with_columns(
            predicted_age=predicted,
            distance=distance,
            lower=lower,
            upper=upper,
            status=pl.lit(SlideStatus.OK.value),
            clock_version=pl.lit(clock.version),
            clock_tissue=pl.lit(card.tissue),
            clock_age_kind=pl.lit(card.age_kind),
            clock_verdict=pl.lit(card.verdict),
        )
    )
    scores = flagged(scores, pl.lit(card.verdict in NOT_FINDINGS), card.verdict, card.verdict_reason)
    looks = pl.lit(odd_looks(features.obs, card.look_limits))
    scores = flagged(scores, looks.is_not_null(), FAR_FROM_TRAINING, "unlike the training slides: " + looks)
    is_far = (pl.col("distance") > 1) | ~pl.col("predicted_age").is_between(*_possible_ages(card.trend))
    words = "unlike the training slides (tissue, stain or scanner?), so the interval may not hold"
    scores = flagged(scores, is_far, FAR_FROM_TRAINING, words)
    return _outside(scores, card.trend, card.trend.is_beyond_reach(predicted)) if card.trend else scores


def _possible_ages(trend: AgeTrend | None) -> tuple[float, float]:
    lifespans = min(1, trend.ages[-1] / _OLD_AGE) if trend else 1
    return _POSSIBLE_AGES[0] * lifespans, _POSSIBLE_AGES[1] * lifespans


def flagged(scores: pl.DataFrame, is_flagged: pl.Expr, status: str, reason: str | pl.Expr) -> pl.DataFrame:
    """A slide keeps the first status that it is given."""
    chosen = pl.when(is_flagged & (pl.col("status") == SlideStatus.OK.value))
    return scores.with_columns(
        status=chosen.then(pl.lit(status)).otherwise("status"),
        reason=chosen.then(pl.lit(reason) if isinstance(reason, str) else reason).otherwise("reason"),
    )


class Expectation(Settings):
    """All that gaps need of a clock, so that ages can be added to its scores later."""

    gap_intercept: float
    gap_slope: float
    trend: AgeTrend | None

    @classmethod
    def of(cls, card: ClockCard) -> Self:
        return cls(gap_intercept=card.gap_intercept, gap_slope=card.gap_slope, trend=card.trend)


def with_gaps(scores: pl.DataFrame, expectation: Expectation) -> pl.DataFrame:
    age, predicted = scores["age"].to_numpy(), scores["predicted_age"].to_numpy()
    gaps = {"gap": (gap := predicted - age)}
    if trend := expectation.trend:
        gaps |= {
            "gap_adj": predicted - trend.expected_at(age),
            "gap_percentile": trend.percentile(age, predicted),
        }
        scores = _outside(scores, trend, trend.is_outside(age))
    else:
        gaps["gap_adj"] = gap - expectation.gap_intercept - expectation.gap_slope * age
    return scores.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in gaps.items())


def _outside(scores: pl.DataFrame, trend: AgeTrend, is_outside: np.ndarray) -> pl.DataFrame:
    words = f"the clock has seen only ages from {trend.ages[0]:g} to {trend.ages[-1]:g}"
    return flagged(scores, pl.lit(pl.Series(is_outside)), AGE_OUTSIDE_TRAINING, words)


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
    columns, found = clock_columns(clock, features), np.empty((2, len(covariates)))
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


def clock_columns(clock: Clock, features: SlideFeatures) -> np.ndarray:
    exact = {name: column for column, name in enumerate(features.names)}
    loose = {name.casefold(): column for name, column in exact.items()}
    position = {name: exact.get(name, loose.get(name.casefold())) for name in clock.card.feature_names}
    if absent := [name for name, column in position.items() if column is None]:
        raise HistoError(f"The features lack columns that the clock needs: {first_few(absent)}.")
    return np.array(list(position.values()))


def metadata_row(slide_id: str, metadata: pl.DataFrame | None) -> pl.DataFrame:
    row = pl.DataFrame({"slide_id": [slide_id]})
    return row if metadata is None else row.join(with_donors_values(metadata), on="slide_id", how="left")
