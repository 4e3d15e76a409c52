"""Fit one tissue's clock, with nested donor-grouped cross-validation and a shuffled-age null."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from histo_assets.clocks import metrics
from histo_assets.clocks.clock import Clock, ClockCard
from histo_assets.clocks.cohorts import COHORT_COLUMNS, age_kind_of
from histo_assets.clocks.covariates import covariate_columns, find_levels
from histo_assets.clocks.folds import donor_folds, splits
from histo_assets.clocks.gaps import gap_trend
from histo_assets.clocks.ridge import alpha_grid, fit_ridge
from histo_assets.clocks.settings import ClockSettings
from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError
from histo_assets.store.features import SlideFeatures

COVERAGE = 0.9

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
            "alpha",
        ),
        pl.Float64,
    )
    | {"is_alpha_at_grid_edge": pl.Boolean, "age_kind": pl.String}
)


@dataclass(frozen=True)
class TissueFit:
    clock: Clock
    predictions: pl.DataFrame
    """Out of fold: the cohort's columns, `fold` and `predicted_age`."""

    @property
    def metrics(self) -> pl.DataFrame:
        return pl.DataFrame([self.clock.card.metrics], schema=METRICS_SCHEMA)


def fit_tissue(features: SlideFeatures, rows: pl.DataFrame, settings: ClockSettings) -> TissueFit:
    """`rows` is one tissue from `split_by_tissue`."""
    image = features.take(rows["slide_id"].to_list()).values.astype(np.float64)
    levels = find_levels(rows, settings.covariates)
    covariates = covariate_columns(rows, levels)
    design = np.hstack([image, covariates])
    age = rows["age"].to_numpy()
    _refuse_age_as_feature(image, age, features.names)
    _, first_slides, donors = np.unique(rows["donor_id"].to_numpy(), return_index=True, return_inverse=True)
    folds = donor_folds(rows["donor_id"], settings.folds, settings.seed)
    shuffled = np.random.default_rng(settings.seed).permuted(
        np.tile(age[first_slides, None], settings.permutations), axis=0
    )
    targets = np.column_stack([age, shuffled[donors]])
    alphas = alpha_grid(len(rows), settings.scaling) if settings.alpha is None else np.array([settings.alpha])
    fit = partial(fit_ridge, alphas=alphas, scaling=settings.scaling, n_covariates=covariates.shape[1])

    def out_of_fold(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
        predicted = np.empty_like(targets)
        for train, test in splits(folds):
            predicted[test] = fit(design[train], targets[train], donors[train]).predict(design[test])
        return predicted

    with threadpool_limits(usable_cores()):
        every_prediction = out_of_fold(design, targets)
        model = fit(design, targets[:, :1], donors)
        from_covariates = out_of_fold(covariates, targets[:, :1])[:, 0] if levels else None

    predicted = every_prediction[:, 0]
    errors = np.abs(every_prediction - targets).mean(axis=0)
    alpha = float(model.alpha[0])
    # The stable grid starts at a deliberate floor, so resting on it is no fault.
    edges = alphas[-1:] if settings.scaling == "stable" else alphas[[0, -1]]
    summary: dict[str, Any] = {
        "tissue": rows["tissue"][0],
        "n_slides": len(rows),
        "n_donors": len(first_slides),
        **metrics.accuracy(age, predicted, donors, settings.seed),
        "baseline_mae_years": metrics.baseline_mae(age, folds),
        "permutation_p": metrics.permutation_p(errors[0], errors[1:]) if settings.permutations else None,
        "null_mae_years": float(errors[1:].mean()) if settings.permutations else None,
        "covariate_mae_years": None
        if from_covariates is None
        else float(np.abs(from_covariates - age).mean()),
        "drift_years": metrics.drift(image, (model.weights[:, 0] / model.scale)[: image.shape[1]]),
        "alpha": alpha,
        "is_alpha_at_grid_edge": settings.alpha is None and alpha in edges,
        "age_kind": age_kind_of(rows),
    }
    gap_intercept, gap_slope = gap_trend(age, predicted - age)
    card = ClockCard(
        tissue=summary["tissue"],
        recipe=features.recipe,
        feature_names=features.names,
        covariate_levels=levels,
        settings=settings,
        age_kind=summary["age_kind"],
        gap_intercept=gap_intercept,
        gap_slope=gap_slope,
        interval_years=_conformal_half_width(np.abs(predicted - age), donors),
        metrics=summary,
    )
    return TissueFit(
        Clock(card, model), rows.select(COHORT_COLUMNS).with_columns(fold=folds, predicted_age=predicted)
    )


def _refuse_age_as_feature(image: np.ndarray, age: np.ndarray, names: list[str]) -> None:
    covariance = (age - age.mean()) @ image / len(age)
    is_age = (np.abs(covariance) > 0.9999 * age.std() * image.std(axis=0)) & (np.ptp(image, axis=0) > 0)
    if is_age.any():
        raise HistoError(f"The feature {names[is_age.argmax()]!r} is the age itself. Remove that column.")


def _conformal_half_width(errors: np.ndarray, donors: np.ndarray) -> float:
    """The out-of-fold error that a new donor stays within, 90% of the time. Each donor counts once."""
    slides_per_donor = np.bincount(donors)
    level = min(1.0, COVERAGE * (1 + 1 / len(slides_per_donor)))
    return float(np.quantile(errors, level, weights=1 / slides_per_donor[donors], method="inverted_cdf"))
