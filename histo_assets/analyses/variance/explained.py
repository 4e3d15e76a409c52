"""How much of the variation between a tissue's slides does each donor factor explain?"""

import numpy as np
import polars as pl

from histo_assets.analyses.donor_factors.matrix import CORE_FACTORS, core_factors, factors_of
from histo_assets.analyses.gap_tables import each_tissue
from histo_assets.clocks.age_trend import Shape
from histo_assets.stats.covariates import batch_numbers
from histo_assets.stats.linear_algebra import donor_means, orthonormal_basis, residuals, z_scores
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.splines import knots_for, most_terms, spline_terms

_MEASURES = ("percent", "low_percent", "high_percent", "p", "model_percent")
VARIANCE_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "factor", "label", "factor_group"), pl.String)
    | dict.fromkeys((*_MEASURES, "q"), pl.Float64)
    | {"n": pl.Int64, "has_few_donors": pl.Boolean, "age_kind": pl.String}
)
_MAX_COMPONENTS, _MIN_SHARE = 50, 0.01
_DONORS_PER_COLUMN = 5
_ROUNDING, _Z = 1e-9, 1.96
_FEW_CASES, _RARE_SHARE, _WORTH_SHUFFLING = 50, 0.1, 0.05
_SHUFFLES, _MOST_ROUNDS, _ENOUGH_HITS = 1000, 20, 30


def variance_explained(
    rows: pl.DataFrame,
    features: np.ndarray,
    factors: pl.DataFrame | None = None,
    age_trend: Shape = "flexible",
) -> pl.DataFrame:
    """One tissue's slides, a row of `features` for each. `factors` adds to the columns of `rows`."""

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        donors = rows.unique("donor_id", keep="first").sort("donor_id")
        if "batch" in donors.columns:
            donors = donors.with_columns(batch=pl.Series(batch_numbers(donors)).cast(pl.String))
        further = [] if factors is None else [factors.filter(~pl.col("factor").is_in(list(CORE_FACTORS)))]
        found = factors_of(pl.concat([core_factors(donors), *further]), donors["donor_id"].to_list())
        scores, shares = principal_components(features)
        if not found or not len(shares):
            return None
        n_terms = most_terms(len(donors)) if age_trend == "flexible" else 1
        ages = donors["age"].to_numpy()
        curve = orthonormal_basis(z_scores(spline_terms(ages, knots_for(ages, n_terms))))
        blocks = [
            curve if factor.name == "age" else np.nan_to_num(z_scores(factor.values)) for factor in found
        ]
        scores = donor_means(scores, rows["donor_id"].rank("dense").to_numpy())
        about = [(factor.name, factor.label, factor.group) for factor in found]
        return with_q(
            pl.DataFrame(about, schema=["factor", "label", "factor_group"], orient="row")
            .hstack(leave_each_out(scores, shares, blocks))
            .with_columns(
                n=len(donors),
                has_few_donors=len(donors) < _DONORS_PER_COLUMN * sum(b.shape[1] for b in blocks),
            )
        )

    return each_tissue(rows, VARIANCE_SCHEMA, test)


def principal_components(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores of the z-scored features, and each component's share of their total variance, if over 1%."""
    z = z_scores(features.astype(np.float64))
    is_wide = len(z) < z.shape[1]
    variances, vectors = np.linalg.eigh(z @ z.T if is_wide else z.T @ z)
    kept = np.flatnonzero(variances > _MIN_SHARE * variances.sum())[::-1][:_MAX_COMPONENTS]
    scores = vectors[:, kept] * np.sqrt(variances[kept]) if is_wide else z @ vectors[:, kept]
    return scores, variances[kept] / variances.sum()


def leave_each_out(scores: np.ndarray, shares: np.ndarray, blocks: list[np.ndarray]) -> pl.DataFrame:
    """For each block of columns, the adjusted R2 lost without it, summed over components by their shares.

    One decomposition serves every refit. The test is an F test of the summed squares, with Box's
    correction for components of unequal variance and for outlying donors; the interval is a score interval.
    """
    from scipy.special import fdtrc

    n = len(scores)
    # Scaled so that a sum of squares, over n - 1, is a percentage of the total variance.
    y = z_scores(scores) * np.sqrt(100 * shares)
    design = np.column_stack([np.ones(n), *blocks])
    left, sizes, right = np.linalg.svd(design, full_matrices=n < design.shape[1])
    rank = int((sizes > _ROUNDING * sizes[0]).sum())
    freedom = n - rank
    if freedom < 3:
        return pl.DataFrame(
            [[None] * len(_MEASURES)] * len(blocks), schema=dict.fromkeys(_MEASURES, pl.Float64), orient="row"
        )
    errors = residuals(y, left[:, :rank])
    noise = errors.T @ errors / freedom
    unexplained = np.trace(noise)
    observed = unexplained**2 / (noise**2).sum()
    # Huynh and Feldt's estimate of how many independent components the noise amounts to.
    dimensions = np.clip(((freedom + 1) * observed - 2) / max(freedom - observed, _ROUNDING), 1, len(shares))
    # Where a few donors lie far out, a rare flag varies more than normal noise would let it.
    heaviness = max((errors**2).sum(axis=1).var() * (n / freedom) ** 2 - 2 * unexplained**2 / dimensions, 0)
    duals, fitted = right[:rank] / sizes[:rank, None], left[:, :rank].T @ y
    results: list[tuple] = []
    start = 1
    for block in blocks:
        columns = slice(start, start := start + block.shape[1])
        # What only this block spans: its dual vectors, less the combinations that other columns can make too.
        _, overlaps, mixtures = np.linalg.svd(right[rank:, columns])
        only = orthonormal_basis(duals[:, columns] @ mixtures[(overlaps > _ROUNDING).sum() :].T)
        lost, leverages = only.T @ fitted, ((left[:, :rank] @ only) ** 2).sum(axis=1)
        squares, width = (lost**2).sum(), len(lost)
        excess, model = squares - width * unexplained, 100 * shares.sum() - unexplained
        if not width:
            results.append((0.0, 0.0, 0.0, None, model))
            continue
        of_noise = 2 * width * unexplained**2 / dimensions + heaviness * (leverages**2).sum()
        effective = 2 * width * unexplained**2 / of_noise
        p = fdtrc(width * effective, freedom * dimensions, squares / width / unexplained)
        if p < _WORTH_SHUFFLING and leverages.max() > max(1 / _FEW_CASES, 1 / (_RARE_SHARE * n)):
            spanned = left[:, :rank] @ only
            p = max(
                p, _shuffled_p(spanned, (errors + spanned @ lost) * np.sqrt(n / (freedom + width)), squares)
            )
        # The variance of `squares` is `of_noise`, and 4 x `along` more for each unit of true effect.
        along = np.trace(lost @ noise @ lost.T) / squares
        centre = excess + 2 * _Z**2 * along
        margin = _Z * np.sqrt(4 * along * max(excess, 0) + 4 * (_Z * along) ** 2 + of_noise)
        results.append((*np.array([excess, centre - margin, centre + margin]) / (freedom + width), p, model))
    return pl.DataFrame(results, schema=dict.fromkeys(_MEASURES, pl.Float64), orient="row").fill_nan(None)


def _shuffled_p(spanned: np.ndarray, unexplained: np.ndarray, observed: float) -> float:
    """A rare flag's few cases may be far-out donors, which no F distribution allows for."""
    rng, hits, tried = np.random.default_rng(0), 0, 0
    while hits < _ENOUGH_HITS and tried < _MOST_ROUNDS * _SHUFFLES:
        orders = rng.permuted(np.tile(np.arange(len(spanned), dtype=np.int32), (_SHUFFLES, 1)), axis=1)
        squares = np.sum(
            [np.square(column[orders] @ unexplained).sum(axis=1) for column in spanned.T], axis=0
        )
        hits, tried = hits + int((squares >= observed).sum()), tried + _SHUFFLES
    return (1 + hits) / (1 + tried)
