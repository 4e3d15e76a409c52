"""Linear associations with covariates: many outcomes on one predictor, or one outcome on many predictors."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

COVARIATES = ("age", "sex", "cohort", "ischemic_minutes")
EFFECT_SCHEMA = pl.Schema(
    dict.fromkeys(("effect", "low", "high", "se", "r", "p", "q"), pl.Float64) | {"n": pl.Int64}
)

Variables = str | np.ndarray
"""A column's name, or an array with a row for each of the table's rows and a column for each variable."""

_BLOCK_COLUMNS = 2048
_ROUNDING = 1e-10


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
    y, x = np.broadcast_arrays(_matrix(rows, outcomes), _matrix(rows, predictors))
    donors = rows["donor_id"].rank("dense").to_numpy()
    fits = np.full((5, y.shape[1]), np.nan)
    for is_kept, columns in _missingness_patterns(np.isfinite(y) & np.isfinite(x)):
        kept = np.flatnonzero(is_kept)
        basis = orthonormal_basis(donor_means(nuisance[kept], donors[kept]))
        for block in np.split(columns, range(_BLOCK_COLUMNS, len(columns), _BLOCK_COLUMNS)):
            sides = (donor_means(_take(side, kept, block), donors[kept]) for side in (y, x))
            fits[:, block] = _fit(basis, *sides)
    return _tests(*fits)


def with_q(effects: pl.DataFrame) -> pl.DataFrame:
    """Set `q` from `p` by Benjamini-Hochberg, over all rows: call it again on tables joined together."""
    p = effects["p"].to_numpy()
    tested = np.argsort(p)[: np.isfinite(p).sum()]
    q = np.full(len(p), np.nan)
    q[tested] = np.minimum.accumulate((p[tested] * len(tested) / np.arange(1, len(tested) + 1))[::-1])[::-1]
    return effects.with_columns(q=pl.Series(q, nan_to_null=True))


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
    _, firsts, index, counts = np.unique(donors, return_index=True, return_inverse=True, return_counts=True)
    sums = values[firsts].astype(np.float64, copy=False)
    repeats = np.setdiff1d(np.arange(len(donors)), firsts)
    np.add.at(sums, index[repeats], values[repeats])
    return sums / counts[:, None] if len(repeats) else sums


def orthonormal_basis(design: np.ndarray) -> np.ndarray:
    """Spans the design's columns, of which any may be redundant."""
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, sizes > _ROUNDING * sizes.max(initial=0)]


def residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _matrix(rows: pl.DataFrame, variables: Variables) -> np.ndarray:
    values = rows[variables].cast(pl.Float64).to_numpy() if isinstance(variables, str) else variables
    return values[:, None] if values.ndim == 1 else values


def _take(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    # The single side is a broadcast view: one column of it will do.
    return values[rows, :1] if values.strides[1] == 0 else values.take(columns, axis=1)[rows]


def _missingness_patterns(present: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows present, and the columns that have just those."""
    groups: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(present, axis=0).T):
        groups.setdefault(pattern.tobytes(), []).append(column)
    for columns in groups.values():
        yield present[:, columns[0]], np.array(columns)


def _fit(basis: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """By Frisch-Waugh-Lovell, the slope between the two sides' residuals is that of the full model."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", *np.broadcast_arrays(a, b))

    n, freedom = len(basis), len(basis) - basis.shape[1] - 1
    y_left, x_left = residuals(y, basis), residuals(x, basis)
    yy, xx, xy = dot(y_left, y_left), dot(x_left, x_left), dot(x_left, y_left)
    can_fit = (freedom > 0) & (xx > _ROUNDING**2 * dot(x, x)) & (yy > _ROUNDING**2 * dot(y, y))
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
