"""Fit one tissue's clock, with nested donor-grouped cross-validation and a shuffled-age null."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.age_trend import AgeTrend
from histo_assets.clocks.batches import BATCH_METRICS, batch_metrics, shuffled_ages
from histo_assets.clocks.clock import Clock, ClockCard
from histo_assets.clocks.controls import IN_TRAINING, training_rows
from histo_assets.clocks.covariates import Levels, covariate_columns, find_levels
from histo_assets.clocks.gaps import age_gaps
from histo_assets.clocks.judging import judge
from histo_assets.clocks.looks import look_limits
from histo_assets.clocks.models import Model
from histo_assets.clocks.settings import ClockSettings
from histo_assets.clocks.training_range import fit_training_range
from histo_assets.environment import usable_cores
from histo_assets.stats import metrics
from histo_assets.stats.covariates import batch_numbers
from histo_assets.stats.design import Design
from histo_assets.stats.folds import group_numbers, slide_folds, splits
from histo_assets.stats.intervals import conformal_half_width
from histo_assets.stats.lines import line
from histo_assets.stats.ridge import GAIN_ERROR, LinearModel, alpha_grid, fit_ridge
from histo_assets.store.features import SlideFeatures

_MOST_CELLS_SIDE_BY_SIDE = 2**24
"""Above this, folds take turns, since each holds several Gram matrices."""

METRICS_SCHEMA = pl.Schema(
    {"tissue": pl.String, "n_slides": pl.Int64, "n_donors": pl.Int64}
    | dict.fromkeys(
        (
            "mae_years",
            "baseline_mae_years",
            "r2",
            "pearson_r",
            "permutation_p",
            "drift_years",
            *(f"{name}_{end}" for name in ("mae_years", "r2", "pearson_r") for end in ("low", "high")),
            "slope",
            "intercept_years",
            "null_mae_years",
            "covariate_mae_years",
            "interval_years",
            "alpha",
        ),
        pl.Float64,
    )
    | {"is_alpha_at_grid_edge": pl.Boolean, "age_kind": pl.String, "regressor": pl.String}
    | {"verdict": pl.String, "verdict_reason": pl.String, "n_batches": pl.Int64}
    | dict.fromkeys(BATCH_METRICS, pl.Float64)
)


@dataclass(frozen=True)
class TissueFit:
    clock: Clock
    gaps: pl.DataFrame
    """Out of fold."""

    @property
    def metrics(self) -> pl.DataFrame:
        return pl.DataFrame([self.clock.card.metrics], schema=METRICS_SCHEMA)


def fit_tissue(
    features: SlideFeatures, rows: pl.DataFrame, settings: ClockSettings, name: str | None = None
) -> TissueFit:
    """`rows` is one tissue from `split_by_tissue`, or several that share a clock called `name`."""
    everyone, rows = rows, training_rows(rows)
    name = name or rows["tissue"][0]
    settings = settings.for_tissue(name)
    is_ridge = settings.regressor == "ridge"
    image = Design.of_slides(features, rows)
    levels = find_levels(rows, settings.covariates)
    covariates = covariate_columns(rows, levels)
    design, n_covariates = replace(image, covariates=covariates), covariates.shape[1]
    age = rows["age"].to_numpy()
    donors, folds = group_numbers(rows), slide_folds(rows, settings.folds, settings.seed)
    batches = batch_numbers(rows)
    # Only ridge fits all the shuffled ages for the price of one.
    n_shuffles = settings.permutations if is_ridge else 0
    targets = np.column_stack([age, shuffled_ages(age, donors, batches, n_shuffles, settings.seed)])
    learner = Learner(settings, len(rows), n_covariates)

    def refit(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return learner.held_out(design, age[:, None], donors, train, test)[:, 0]

    with threadpool_limits(usable_cores()):
        every_prediction = learner.out_of_fold(design, targets, donors, folds)
        model = learner.fit(design, targets[:, :1], donors)
        from_covariates = (
            learner.out_of_fold(covariates, targets[:, :1], donors, folds)[:, 0] if levels else None
        )
        training_range = fit_training_range(image, folds, donors.max() + 1)
        predicted = every_prediction[:, 0]
        across_batches = batch_metrics(age, predicted, donors, folds, batches, refit)

    errors = np.abs(every_prediction - targets).mean(axis=0)
    alpha = float(model.alpha[0]) if is_ridge and isinstance(model, LinearModel) else None
    # The stable grid starts at a deliberate floor, so resting on it is no fault.
    edges = learner.alphas[-1:] if settings.scaling == "stable" else learner.alphas[[0, -1]]
    summary: dict[str, Any] = {
        "tissue": name,
        "n_slides": len(rows),
        "n_donors": rows["donor_id"].n_unique(),
        **metrics.accuracy(age, predicted, donors, settings.seed),
        "baseline_mae_years": metrics.baseline_mae(age, folds),
        "permutation_p": metrics.permutation_p(errors[0], errors[1:]) if n_shuffles else None,
        "null_mae_years": float(errors[1:].mean()) if n_shuffles else None,
        "covariate_mae_years": None
        if from_covariates is None
        else float(np.abs(from_covariates - age).mean()),
        "drift_years": _drift(model, image, design, settings.seed),
        "interval_years": conformal_half_width(np.abs(predicted - age), donors),
        "alpha": alpha,
        "is_alpha_at_grid_edge": settings.alpha is None and alpha in edges,
        "age_kind": age_kind_of(rows),
        "regressor": settings.regressor,
        "n_batches": int(batches.max()) + 1,
        **across_batches,
    }
    summary["verdict"], summary["verdict_reason"] = judge(summary, n_shuffles)
    predictions = rows.with_columns(fold=folds, predicted_age=predicted)
    if len(everyone) > len(rows):
        others = _predict_others(features, everyone, levels, learner)
        predictions = pl.concat([predictions, others]).sort("slide_id")
    gaps = age_gaps(predictions.with_columns(verdict=pl.lit(summary["verdict"])), settings.age_trend)
    trend = AgeTrend.fitted(
        *(age, predicted, training_rows(gaps)["gap_adj"].to_numpy(), donors, settings.age_trend),
        has_brackets="bracket" in summary["age_kind"],
    )
    gap_intercept, gap_slope = line(age, predicted - age)
    obs = features.obs[image.rows]
    card = ClockCard(
        tissue=name,
        training_tissues=sorted(rows["tissue"].unique()),
        recipe=features.recipe,
        max_tiles=_tile_cap(obs),
        feature_names=features.names,
        covariate_levels=levels,
        settings=settings,
        age_kind=summary["age_kind"],
        gap_intercept=gap_intercept,
        gap_slope=gap_slope,
        interval_years=summary["interval_years"],
        metrics=summary,
        trend=trend,
        look_limits=look_limits(obs),
        feature_source=features.source,
        is_synthetic=settings.synthetic or features.is_synthetic,
    )
    return TissueFit(Clock(card, model, training_range), gaps)


@dataclass(frozen=True)
class Learner:
    """The regressor that the settings name, for a tissue of this size."""

    settings: ClockSettings
    n_slides: int
    n_covariates: int = 0

    @property
    def alphas(self) -> np.ndarray:
        alpha = self.settings.alpha
        return alpha_grid(self.n_slides, self.settings.scaling) if alpha is None else np.array([alpha])

    def fit(self, design: Design | np.ndarray, targets: np.ndarray, donors: np.ndarray) -> Model:
        if self.settings.regressor == "ridge":
            return fit_ridge(design, targets, donors, self.alphas, self.settings.scaling, self.n_covariates)
        from histo_assets.clocks.regressors import fit_regressor

        return fit_regressor(
            Design.of(design).dense(), targets[:, 0], donors, self.settings, self.n_covariates
        )

    def held_out(
        self, design: Design, targets: np.ndarray, donors: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        model = self.fit(design.subset(train), targets[train], donors[train])
        return np.vstack([model.predict(block) for block in design.subset(test).blocks()])

    def out_of_fold(
        self, design: Design | np.ndarray, targets: np.ndarray, donors: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        predicted, whole = np.empty_like(targets), Design.of(design)

        def fill(masks: tuple[np.ndarray, np.ndarray]) -> None:
            predicted[masks[1]] = self.held_out(whole, targets, donors, *masks)

        # An eigendecomposition gains little from a second core, but folds side by side do.
        is_light = self.settings.regressor == "ridge" and len(whole) * whole.width <= _MOST_CELLS_SIDE_BY_SIDE
        n_threads = min(usable_cores(), self.settings.folds) if is_light else 1
        with threadpool_limits(usable_cores() // n_threads), ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(fill, splits(folds)))
        return predicted


def _predict_others(
    features: SlideFeatures, rows: pl.DataFrame, levels: Levels, learner: Learner
) -> pl.DataFrame:
    """By the model that predicts the controls of the same fold, so that both kinds of gap err alike."""
    design = replace(Design.of_slides(features, rows), covariates=covariate_columns(rows, levels))
    folds = slide_folds(rows, learner.settings.folds, learner.settings.seed)
    is_control, predicted = rows[IN_TRAINING].to_numpy(), np.empty(len(rows))
    for train, test in splits(folds):
        masks = (train & is_control, test)
        predicted[test] = learner.held_out(
            design, rows.select("age").to_numpy(), group_numbers(rows), *masks
        )[:, 0]
    return rows.with_columns(fold=folds, predicted_age=predicted).filter(~is_control)


def held_out_clock(clock: Clock, features: SlideFeatures, rows: pl.DataFrame, fold: int) -> Clock:
    """The clock with the model that predicted this fold. `rows` are those that it was fitted on."""
    settings, covariates = clock.card.settings, covariate_columns(rows, clock.card.covariate_levels)
    train = slide_folds(rows, settings.folds, settings.seed) != fold
    design = replace(Design.of_slides(features, rows), covariates=covariates).subset(train)
    learner = Learner(settings, len(rows), covariates.shape[1])
    return replace(
        clock, model=learner.fit(design, rows["age"].to_numpy()[train, None], group_numbers(rows)[train])
    )


def _drift(model: Model, image: Design, design: Design, seed: int) -> float:
    if isinstance(model, LinearModel):
        mean, sd = image.mean_and_sd()
        return metrics.drift(mean**2 + sd**2, (model.weights[:, 0] / model.scale)[: image.width])
    plain, gains = design.dense(), np.ones((len(design), design.width))
    gains[:, : image.width] = np.random.default_rng(seed).normal(1, GAIN_ERROR, (len(image), image.width))
    return float(np.sqrt(np.square(model.predict(plain * gains) - model.predict(plain)).mean()))


def _tile_cap(obs: pl.DataFrame) -> int | None:
    caps = obs.get_column("max_tiles", default=pl.Series([None])).cast(pl.Int64, strict=False)
    return min(caps.drop_nulls(), default=None)
