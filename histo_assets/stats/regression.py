"""Linear associations with covariates: many outcomes on one predictor, or one outcome on many predictors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from histo_assets.stats.multiple_testing import with_q

COVARIATES = ("age", "sex", "cohort", "ischemic_minutes")
EFFECT_SCHEMA = pl.Schema(
    dict.fromkeys(("effect", "low", "high", "se", "r", "p", "q"), pl.Float64) | {"n": pl.Int64}
)

Variables = str | np.ndarray
"""A column's name, or an array with a row for each of the table's rows and a column for each variable."""

_BLOCK_COLUMNS = 512
_ROUNDING, _CANCELLATION = 1e-10, 1e-12


def associate(
    rows: pl.DataFrame, outcomes: Variables, predictors: Variables, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Fit `outcome ~ predictor + covariates` by least squares, once for each variable.

    The result has a row for each variable, in order: the slope `effect`, its 95% interval `low` to `high`,
    `se`, the partial correlation `r`, two-sided `p`, Benjamini-Hochberg `q` over these rows, and `n` donors.
    What cannot be estimated, such as a constant variable, is null and does not count towards `q`.

    `rows` needs `donor_id`. A donor's rows are averaged, so each donor counts once. A row that lacks the
    outcome or the predictor is left out of that fit alone. Covariates that `rows` lacks are skipped, and so
    is one named as the outcome or the predictor.
    """
    named = [side for side in (outcomes, predictors) if isinstance(side, str)]
    nuisance = covariate_matrix(rows, [name for name in covariates if name not in named])
    y, x = _matrix(rows, outcomes), _matrix(rows, predictors)
    donors = rows["donor_id"].rank("dense").to_numpy()
    fits = np.full((5, np.broadcast(y, x).shape[1]), np.nan)
    for is_kept, columns in _missingness_patterns(y, x):
        average = _averager(np.flatnonzero(is_kept), donors)
        basis = orthonormal_basis(average(nuisance))
        for block in np.split(columns, range(_BLOCK_COLUMNS, len(columns), _BLOCK_COLUMNS)):
            fits[:, block] = _fit(basis, average(_take(y, block)), average(_take(x, block)))
    return _tests(*fits)


def freedom_of(effects: pl.DataFrame) -> np.ndarray:
    """The degrees of freedom of each of `associate`'s fits, which follow from its t and its `r`."""
    r, t = pl.col("r"), pl.col("effect") / pl.col("se")
    return effects.select((t**2 * (1 - r**2) / r**2).round()).to_series().to_numpy()


def in_unit(effects: pl.DataFrame, unit: str) -> pl.DataFrame:
    """Name the unit in the columns: `effect_years`, `low_years`, `high_years` and `se_years`."""
    return effects.rename({name: f"{name}_{unit}" for name in ("effect", "low", "high", "se")})


def covariate_matrix(rows: pl.DataFrame, covariates: Sequence[str]) -> np.ndarray:
    """An intercept, scaled numbers and one-hot categories. Missing values get a column of their own."""
    columns = [np.ones(len(rows))]
    for values in (rows[name] for name in covariates if name in rows.columns):
        if values.dtype == pl.String:
            columns += [values.eq_missing(level).to_numpy() for level in values.drop_nulls().unique().sort()]
        else:
            numbers = values.cast(pl.Float64).to_numpy()
            columns += [np.nan_to_num(z_scores(numbers)), np.isnan(numbers)]
    return np.column_stack(columns)


def z_scores(values: np.ndarray) -> np.ndarray:
    """Of each column. Missing values stay missing, and a constant column becomes zeros."""
    present = np.isfinite(values)
    count = present.sum(axis=0)
    centred = values - np.where(present, values, 0).sum(axis=0) / np.maximum(count, 1)
    spread = np.sqrt(np.where(present, centred**2, 0).sum(axis=0) / np.maximum(count - 1, 1))
    size = np.abs(np.where(present, values, 0)).max(axis=0, initial=0)
    return centred / np.where(spread > _ROUNDING * size, spread, np.inf)


def donor_means(values: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """A row for each donor, in the donors' sorted order."""
    return _averager(np.arange(len(donors)), donors)(values)


def orthonormal_basis(design: np.ndarray) -> np.ndarray:
    """Spans the design's columns, of which any may be redundant."""
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, sizes > _ROUNDING * sizes.max(initial=0)]


def residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _matrix(rows: pl.DataFrame, variables: Variables) -> np.ndarray:
    values = rows[variables].cast(pl.Float64).to_numpy() if isinstance(variables, str) else variables
    return values[:, None] if values.ndim == 1 else values


def _averager(rows: np.ndarray, donors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Takes these rows of a matrix, and gives each donor's mean."""
    _, firsts, index, counts = np.unique(
        donors[rows], return_index=True, return_inverse=True, return_counts=True
    )
    repeats = np.setdiff1d(np.arange(len(rows)), firsts)

    def average(values: np.ndarray) -> np.ndarray:
        sums = values[rows[firsts]].astype(np.float64, copy=False)
        for at in repeats:
            sums[index[at]] += values[rows[at]]
        return (sums.T / counts).T if len(repeats) else sums

    return average


def _take(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A single variable serves every column. A run of columns needs no copy."""
    if values.shape[1] == 1:
        return values
    return values[:, columns[0] : columns[-1] + 1] if np.ptp(columns) < len(columns) else values[:, columns]


def _missingness_patterns(y: np.ndarray, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows present on both sides, and the columns that have just those."""
    has_y, has_x = np.isfinite(y), np.isfinite(x)
    is_complete = has_y.all(axis=0) & has_x.all(axis=0)
    if is_complete.any():
        yield np.ones(len(y), bool), np.flatnonzero(is_complete)
    has_y, has_x = np.broadcast_arrays(has_y, has_x)
    groups: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(~is_complete).tolist():
        groups.setdefault((has_y[:, column] & has_x[:, column]).tobytes(), []).append(column)
    for pattern, columns in groups.items():
        yield np.frombuffer(pattern, bool), np.array(columns)


def _fit(basis: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """By Frisch-Waugh-Lovell, the slope between the two sides' residuals is that of the full model."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (
            a[:, 0] @ b
            if a.shape[1] == 1
            else b[:, 0] @ a
            if b.shape[1] == 1
            else np.einsum("ij,ij->j", a, b)
        )

    n, freedom = len(basis), len(basis) - basis.shape[1] - 1
    # Sums of squares of the residuals, without forming them: the total, less what the covariates explain.
    y_fit, x_fit, y_total, x_total = basis.T @ y, basis.T @ x, dot(y, y), dot(x, x)
    yy, xx, xy = y_total - dot(y_fit, y_fit), x_total - dot(x_fit, x_fit), dot(x, y) - dot(x_fit, y_fit)
    can_fit = (freedom > 0) & (xx > _CANCELLATION * x_total) & (yy > _CANCELLATION * y_total)
    xx = np.where(can_fit, xx, np.nan)
    se = np.sqrt(np.maximum(yy - xy**2 / xx, 0) / xx / max(freedom, 1))
    return np.stack(np.broadcast_arrays(xy / xx, se, xy / np.sqrt(xx * yy), freedom, n))


def _tests(*fits: np.ndarray) -> pl.DataFrame:
    from scipy.special import stdtr, stdtrit

    effect, se, r, freedom, n = fits
    distinct, index = np.unique(freedom, return_inverse=True)
    margin = stdtrit(distinct, 0.975)[index] * se
    with np.errstate(divide="ignore"):
        p = 2 * stdtr(freedom, -np.abs(effect / se))
    columns = {"effect": effect, "low": effect - margin, "high": effect + margin, "se": se, "r": r, "p": p}
    table = pl.DataFrame(columns, nan_to_null=True).with_columns(n=n.astype(np.int64))
    return with_q(table).select(*EFFECT_SCHEMA)
