"""The one regression of all analyses: many outcomes on one predictor, or one outcome on many predictors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from histo_assets.stats.covariates import COVARIATES, column_of, covariate_matrix, only_age, varying, without
from histo_assets.stats.linear_algebra import PartialBasis, averager, orthonormal_basis, residuals
from histo_assets.stats.multiple_testing import with_q

EFFECT_SCHEMA = pl.Schema(
    dict.fromkeys(("effect", "low", "high", "se", "r", "p", "q"), pl.Float64)
    | {"n": pl.Int64, "plain_effect": pl.Float64, "plain_p": pl.Float64, "adjusted_for": pl.String}
)

Variables = str | np.ndarray
"""A column's name, or an array with a row for each of the table's rows and a column for each variable."""

_BLOCK_CELLS, _LEAST_BLOCK = 2**18, 64
_CANCELLATION = 1e-12


def associate(
    rows: pl.DataFrame, outcomes: Variables, predictors: Variables, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """`slopes`, with Benjamini-Hochberg `q` over its rows, and beside each the fit given age alone.

    Where `gap_adj` has been freed of covariates already, the column `plain_gap` has it as it was.
    """
    used = varying(rows, without(covariates, *_names(outcomes, predictors)))
    adjusted = plain = slopes(rows, outcomes, predictors, used)
    if used != only_age(used):
        as_they_were = rows.with_columns(gap_adj="plain_gap") if "plain_gap" in rows.columns else rows
        plain = slopes(as_they_were, outcomes, predictors, only_age(used))
    beside = {"plain_effect": plain["effect"], "plain_p": plain["p"]}
    named = pl.lit(", ".join(map(column_of, used)))
    return with_q(adjusted.with_columns(**beside, adjusted_for=named)).select(*EFFECT_SCHEMA)


def slopes(
    rows: pl.DataFrame, outcomes: Variables, predictors: Variables, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Fit `outcome ~ predictor + covariates` by least squares, once for each variable.

    The result has a row for each variable, in order: the slope `effect`, its 95% interval `low` to `high`,
    `se`, the partial correlation `r`, two-sided `p` with its degrees of `freedom`, and `n` donors. What
    cannot be estimated, such as a constant variable, is null.

    `rows` needs `donor_id`. A donor's rows are averaged, so each donor counts once. A row that lacks the
    outcome or the predictor is left out of that fit alone. Covariates that `rows` lacks are skipped, and so
    is one named as the outcome or the predictor.
    """
    covariates = without(covariates, *_names(outcomes, predictors))
    nuisance, steps = covariate_matrix(rows, covariates), _steps_within_brackets(rows, covariates)
    y, x = _matrix(rows, outcomes), _matrix(rows, predictors)
    # The gap is free of its trend with age, and still follows the part of age that a bracket hides.
    trends = [_trend(rows, side) for side in (outcomes, predictors)]
    donors = rows["donor_id"].rank("dense").to_numpy()
    fits = np.full((5, np.broadcast(y, x).shape[1]), np.nan)
    for is_kept, columns in _rows_to_average(np.isfinite(y) & np.isfinite(x), donors):
        average = averager(np.flatnonzero(is_kept), donors)
        n_slides = np.unique(donors[is_kept], return_counts=True)[1]
        model = _Model.of(average(nuisance), None if steps is None else average(steps), n_slides)
        removed = [model.basis.T @ average(np.nan_to_num(trend)) for trend in trends]
        size = max(_LEAST_BLOCK, _BLOCK_CELLS // max(len(n_slides), model.basis.shape[1] ** 2, 1))
        for block in np.split(columns, range(size, len(columns), size)):
            fits[:, block] = model.fit(average(_take(y, block)), average(_take(x, block)), *removed)
    return t_tests(*fits)


def smallest_detectable(fits: pl.DataFrame) -> pl.Series:
    """The effect that each of these fits would find four times in five, at p < 0.05."""
    from scipy.special import stdtrit

    freedom = fits["freedom"].to_numpy()
    return (fits["se"] * (stdtrit(freedom, 0.975) + stdtrit(freedom, 0.8))).fill_nan(None)


def in_unit(effects: pl.DataFrame, unit: str) -> pl.DataFrame:
    """Name the unit in the columns: `effect_years`, `low_years` and so on."""
    return effects.rename(
        {name: f"{name}_{unit}" for name in ("effect", "low", "high", "se", "plain_effect")}
    )


def free_of(rows: pl.DataFrame, column: str, covariates: Sequence[str]) -> np.ndarray:
    """What the covariates do not explain of a column, row by row."""
    return residuals(rows[column].to_numpy(), orthonormal_basis(covariate_matrix(rows, covariates)))


@dataclass(frozen=True)
class _Model:
    """The covariates of some donors."""

    basis: np.ndarray
    """Orthonormal."""
    spread_basis: np.ndarray
    """Of what the size of the errors may depend on: the covariates, and a donor's number of slides."""
    hidden_age: np.ndarray | None
    """For each column of the basis, how it changes with the age that a donor's bracket hides."""

    @classmethod
    def of(cls, nuisance: np.ndarray, steps: np.ndarray | None, n_slides: np.ndarray) -> _Model:
        basis = spread_basis = orthonormal_basis(nuisance)
        if len(n_slides) and np.ptp(n_slides):
            spread_basis = orthonormal_basis(np.column_stack([basis, 1 / n_slides]))
        return cls(basis, spread_basis, None if steps is None else steps @ np.linalg.pinv(basis.T @ nuisance))

    def fit(self, y: np.ndarray, x: np.ndarray, y_trend: np.ndarray, x_trend: np.ndarray) -> np.ndarray:
        """By Frisch-Waugh-Lovell, the slope between the two sides' residuals is that of the full model."""
        if (is_known := np.isfinite(y) & np.isfinite(x)).all():
            is_known = is_known[:, :1]
        else:
            y, x = np.where(is_known, y, 0), np.where(is_known, x, 0)
        known = PartialBasis(self.basis, is_known)
        kept, n = known.mask - known.leverages(), known.mask.sum(axis=0)
        freedom = np.round(kept.sum(axis=0)) - 1
        y_fit, x_fit = known.coefficients(y), known.coefficients(x)
        y_rest, x_rest = y - known.fitted(y_fit), x - known.fitted(x_fit)
        yy, xx, xy = _dot(y_rest, y_rest), _dot(x_rest, x_rest), _dot(x_rest, y_rest)
        can_fit = (freedom > 0) & (xx > _CANCELLATION * _dot(x, x)) & (yy > _CANCELLATION * _dot(y, y))
        xx, at_least_1 = np.where(can_fit, xx, np.nan), np.maximum(freedom, 1)
        spread = known if self.spread_basis is self.basis else PartialBasis(self.spread_basis, is_known)
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = np.square(y_rest - x_rest * (xy / xx))
            unevenness, tails = _odd_errors(squares, np.square(x_rest) / xx, kept, spread)
            variance = np.maximum(yy - xy**2 / xx, 0) / xx / at_least_1 * unevenness
            shared = np.zeros(1)
            if self.hidden_age is not None:
                x_step, y_step = (
                    known.mask * (self.hidden_age @ fit) for fit in (x_fit + x_trend, y_fit + y_trend)
                )
                shared = _dot(x_step, y_step) * (freedom + 1) / n
            # The shape of ageing within a bracket is unknown, so half of this counts as uncertainty.
            se = np.sqrt(variance + np.square(shared / xx / 2))
            r = np.clip((xy - shared) / np.sqrt(xx * yy), -1, 1)
            return np.stack(np.broadcast_arrays((xy - shared) / xx, se, r, 1 / (1 / at_least_1 + tails), n))


def _odd_errors(
    squares: np.ndarray, weights: np.ndarray, kept: np.ndarray, spread: PartialBasis
) -> tuple[np.ndarray, np.ndarray]:
    """Two departures from even, normal errors. `weights` are the donors' shares in the slope.

    First, by how much the variance is greater in donors like those who weigh most, if it is. Then,
    since a few cases do not average heavy tails away, 1 / the degrees of freedom of a t as heavy.
    `kept` is the share of each donor's error that is left in their residual.
    """
    n, n_kept = spread.mask.sum(axis=0), kept.sum(axis=0)
    even = squares.sum(axis=0) / n_kept
    excess = spread.basis.T @ (squares - kept * even)
    unevenness = 1 + _dot(spread.coefficients(weights), excess) / even * n / n_kept
    kurtosis = _dot(squares, squares) / _dot(kept, kept) / even**2 - 3 - np.sqrt(24 / np.maximum(n, 1))
    of_slope = np.maximum(kurtosis, 0) * _dot(weights, weights)
    return np.fmax(unevenness, 1), np.nan_to_num(of_slope / (6 + 4 * of_slope))


def _steps_within_brackets(rows: pl.DataFrame, covariates: Sequence[str]) -> np.ndarray | None:
    """How the covariates' columns change with one SD of the age that a bracket's midpoint hides."""
    if "age_kind" not in rows.columns or not only_age(covariates):
        return None
    is_bracket = rows["age_kind"].eq_missing("bracket_midpoint")
    if len(midpoints := rows["age"].filter(is_bracket).drop_nulls().unique().sort().to_numpy()) < 2:
        return None
    width = float(np.diff(midpoints).min())
    above, below = (covariate_matrix(rows, covariates, age_shift=side * width / 2) for side in (1, -1))
    return (above - below) * is_bracket.to_numpy()[:, None] / np.sqrt(12)


def _trend(rows: pl.DataFrame, side: Variables) -> np.ndarray:
    has_trend = isinstance(side, str) and side == "gap_adj" and "expected_age" in rows.columns
    return _matrix(rows, "expected_age") if has_trend else np.zeros((len(rows), 1))


def _names(*sides: Variables) -> list[str]:
    return [side for side in sides if isinstance(side, str)]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Column by column. A single column serves every other."""
    if min(a.shape[1], b.shape[1]) == 1:
        return a[:, 0] @ b if a.shape[1] == 1 else b[:, 0] @ a
    return np.einsum("ij,ij->j", a, b)


def _matrix(rows: pl.DataFrame, variables: Variables) -> np.ndarray:
    values = rows[variables].cast(pl.Float64).to_numpy() if isinstance(variables, str) else variables
    return values[:, None] if values.ndim == 1 else values


def _take(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A single variable serves every column. A run of columns needs no copy."""
    if values.shape[1] == 1:
        return values
    return values[:, columns[0] : columns[-1] + 1] if np.ptp(columns) < len(columns) else values[:, columns]


def _rows_to_average(is_known: np.ndarray, donors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows, and the variables that take those.

    They differ only where a donor has a value on some slides alone.
    """
    order = np.argsort(donors, kind="stable")
    _, starts, index = np.unique(donors[order], return_index=True, return_inverse=True)
    is_kept = np.ones_like(is_known)
    if len(starts) < len(donors) and not is_known.all():
        is_kept[order] = is_known[order] | ~np.logical_or.reduceat(is_known[order], starts)[index]
    if (has_all := is_kept.all(axis=0)).any():
        yield np.ones(len(donors), bool), np.flatnonzero(has_all)
    groups: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(~has_all).tolist():
        groups.setdefault(is_kept[:, column].tobytes(), []).append(column)
    for pattern, columns in groups.items():
        yield np.frombuffer(pattern, bool), np.array(columns)


def t_tests(*fits: np.ndarray) -> pl.DataFrame:
    """From the effects, their standard errors, correlations, degrees of freedom and numbers of donors."""
    from scipy.special import stdtr, stdtrit

    effect, se, r, freedom, n = fits
    distinct, index = np.unique(freedom := np.round(freedom), return_inverse=True)
    margin = stdtrit(distinct, 0.975)[index] * se
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * stdtr(freedom, -np.abs(effect / se))
    columns = {"effect": effect, "low": effect - margin, "high": effect + margin, "se": se, "r": r, "p": p}
    return pl.DataFrame(columns | {"freedom": freedom}, nan_to_null=True).with_columns(n=n.astype(np.int64))
