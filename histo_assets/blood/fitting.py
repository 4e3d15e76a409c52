"""Fit one target's blood model, with nested cross-validation and a shuffled null."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from histo_assets.age_kinds import age_kind_of
from histo_assets.blood.expression import Expression
from histo_assets.blood.model import BloodCard, BloodModel
from histo_assets.blood.regression import ALPHAS, Transform, regress
from histo_assets.blood.settings import FitSettings
from histo_assets.blood.targets import GAP_COLUMNS
from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError
from histo_assets.stats import metrics
from histo_assets.stats.covariates import COVARIATES, covariate_matrix, without
from histo_assets.stats.folds import donor_folds, splits
from histo_assets.stats.ridge import fit_ridge

SIGNIFICANCE = 0.05
MAX_DONORS = 10_000
"""Time grows with the cube of the donors."""

METRICS_SCHEMA = pl.Schema(
    {"tissue": pl.String, "n_donors": pl.Int64, "n_genes": pl.Int64, "beats_null": pl.Boolean}
    | dict.fromkeys(
        (
            *("mae_years", "zero_mae_years", "null_mae_years", "r2", "null_r2", "pearson_r", "permutation_p"),
            *(f"{name}_{end}" for name in ("mae_years", "r2", "pearson_r") for end in ("low", "high")),
            *("mean_tissues", "gap_per_unknown_year", "alpha", "covariate_r2", "with_blood_r2"),
        ),
        pl.Float64,
    )
    | {"is_alpha_at_grid_edge": pl.Boolean, "age_kind": pl.String}
)
GAPS_SCHEMA = pl.Schema(
    dict(GAP_COLUMNS) | {"fold": pl.Int64, "blood_gap": pl.Float64, "beats_null": pl.Boolean}
)
GENES_SCHEMA = pl.Schema(
    {"tissue": pl.String, "gene": pl.String, "years_per_sd": pl.Float64, "beats_null": pl.Boolean}
)
CONTROLS_SCHEMA = pl.Schema(
    {"tissue": pl.String}
    | dict.fromkeys(("r2_without_age_removal", "age_r2", "age_mae_years"), pl.Float64)
    | {"age_kind": pl.String}
)


@dataclass(frozen=True)
class BloodFit:
    model: BloodModel
    """Refitted on all donors."""
    gaps: pl.DataFrame
    """Out of fold."""

    @property
    def metrics(self) -> pl.DataFrame:
        return pl.DataFrame([self.model.card.metrics], schema=METRICS_SCHEMA)


def fit_blood(
    expression: Expression, rows: pl.DataFrame, settings: FitSettings, covariates: Sequence[str] = COVARIATES
) -> BloodFit:
    """`rows` is one target from `blood_targets`."""
    gap, age = rows["tissue_gap"].to_numpy(), rows["age"].to_numpy()
    values, candidates, folds = _prepare(expression, rows, settings)
    rng = np.random.default_rng(settings.seed)
    targets = np.column_stack([gap, rng.permuted(np.tile(gap[:, None], settings.permutations), axis=0)])
    with _workers() as pool:
        refit = pool.submit(regress, values, age, targets[:, :1], settings)
        predicted, final = _out_of_fold(pool, values, age, targets, folds, settings), refit.result()

    whole, alpha = final.transform, float(final.alpha[0])
    used = np.flatnonzero(np.isfinite(whole.scale))
    transform = Transform(whole.center[used], whole.age_slope[used], whole.scale[used], whole.mean_age)
    weights = (final.dual[:, 0] @ final.design)[used]
    errors = predicted - targets
    squared = np.square(errors).mean(axis=0)
    p = metrics.permutation_p(squared[0], squared[1:])
    accuracy = metrics.accuracy(gap, predicted[:, 0], np.arange(len(gap)), settings.seed)
    zero_mae = float(np.abs(gap).mean())
    beats_null = p < SIGNIFICANCE and accuracy["r2"] > 0 and accuracy["mae_years"] < zero_mae
    alone, with_blood = _beside_covariates(rows, predicted[:, 0], folds, covariates)
    beats_null = beats_null and with_blood > alone
    summary: dict[str, Any] = {
        "tissue": rows["tissue"][0],
        "n_donors": len(rows),
        "n_genes": len(used),
        "beats_null": beats_null,
        **{name: value for name, value in accuracy.items() if name in METRICS_SCHEMA},
        "zero_mae_years": zero_mae,
        "null_mae_years": float(np.abs(errors[:, 1:]).mean()),
        "null_r2": float(1 - squared[1:].mean() / gap.var()),
        "permutation_p": p,
        "covariate_r2": alone,
        "with_blood_r2": with_blood,
        "mean_tissues": rows["n_tissues"].mean(),
        "gap_per_unknown_year": float(weights @ (transform.age_slope / transform.scale)),
        "alpha": alpha,
        "is_alpha_at_grid_edge": settings.alpha is None and alpha in ALPHAS[[0, -1]],
        "age_kind": age_kind_of(rows),
    }
    shares = np.expm1(values[:, used]) / 1e6
    card = BloodCard(
        tissue=summary["tissue"],
        genes=[expression.genes[at] for at in candidates[used]],
        ensembl_ids=[expression.ensembl_ids[at] for at in candidates[used]],
        intercept=final.intercept[0],
        max_other_reads=2 * max(0, round(1 / float(shares.sum(axis=1).min(initial=1).clip(1e-6)) - 1, 3)),
        beats_null=beats_null,
        age_kind=summary["age_kind"],
        settings=settings,
        metrics=summary,
    )
    gaps = rows.select(*GAP_COLUMNS).with_columns(
        fold=folds, blood_gap=predicted[:, 0], beats_null=beats_null
    )
    return BloodFit(BloodModel(card, transform, weights, shares.mean(axis=0)), gaps)


def _beside_covariates(
    rows: pl.DataFrame, blood_gap: np.ndarray, folds: np.ndarray, covariates: Sequence[str]
) -> list[float]:
    """Held-out R2 for the gap as it was: from the covariates alone, and from them and the blood gap.

    Blood carries the manner of death too, so a blood model must add to what is known of that.
    """
    gap = rows.get_column("plain_gap", default=rows["tissue_gap"]).to_numpy()[:, None]
    known, from_covariates = covariate_matrix(rows, without(covariates, "age")), np.empty_like(gap)
    for train, test in splits(folds):
        model = fit_ridge(known[train], gap[train], np.arange(train.sum()), scaling="standard")
        from_covariates[test] = model.predict(known[test])
    errors = gap - from_covariates
    return [float(1 - np.square(left).mean() / gap.var()) for left in (errors, errors - blood_gap[:, None])]


def fit_controls(expression: Expression, rows: pl.DataFrame, settings: FitSettings) -> pl.DataFrame:
    """Out of fold, from expression with age left in: the gap, and age itself."""
    values, _, folds = _prepare(expression, rows, settings)
    targets = rows.select("tissue_gap", "age").to_numpy()
    with _workers() as pool:
        plain = settings.model_copy(update={"remove_age": False})
        errors = _out_of_fold(pool, values, targets[:, 1], targets, folds, plain) - targets
    r2 = 1 - np.square(errors).mean(axis=0) / targets.var(axis=0)
    row = (rows["tissue"][0], *r2, np.abs(errors[:, 1]).mean(), age_kind_of(rows))
    return pl.DataFrame([row], schema=CONTROLS_SCHEMA, orient="row")


def gene_weights(model: BloodModel) -> pl.DataFrame:
    """Largest first."""
    card = model.card
    columns = (card.tissue, card.genes, model.weights, card.beats_null)
    table = pl.DataFrame(dict(zip(GENES_SCHEMA, columns, strict=True)))
    return table.sort(-pl.col("years_per_sd").abs(), "gene")


def _prepare(
    expression: Expression, rows: pl.DataFrame, settings: FitSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The donors' values for the genes that some fold's filter could pass, those genes, and the folds."""
    if len(rows) > MAX_DONORS:
        raise HistoError(f"a blood model takes at most {MAX_DONORS:,} donors")
    values, folds = (
        expression.of(rows["donor_id"]),
        donor_folds(rows["donor_id"], settings.folds, settings.seed),
    )
    trains = np.array([np.ones(len(rows)), *(train for train, _ in splits(folds))], np.float32)
    if trains.sum(axis=1).min() < 4:
        raise HistoError("nearly all donors fall in one fold; choose another seed")
    means = trains @ values / trains.sum(axis=1, keepdims=True)
    candidates = np.flatnonzero(means.max(axis=0) > 0.999 * settings.min_expression)
    return values.take(candidates, axis=1), candidates, folds


@contextmanager
def _workers() -> Iterator[Executor]:
    """A thread for each fold. BLAS's own threads gain little at this size, and stall on a busy machine."""
    with threadpool_limits(1), ThreadPoolExecutor(usable_cores()) as pool:
        yield pool


def _out_of_fold(
    pool: Executor,
    values: np.ndarray,
    age: np.ndarray,
    targets: np.ndarray,
    folds: np.ndarray,
    settings: FitSettings,
) -> np.ndarray:
    predicted = np.empty_like(targets)

    def predict(train: np.ndarray, test: np.ndarray) -> None:
        fit = regress(values[train], age[train], targets[train], settings)
        predicted[test] = fit.predict(values[test], age[test])

    list(pool.map(predict, *zip(*splits(folds), strict=True)))
    return predicted
