"""Odds and rate ratios for each standard deviation of age gap."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from histo_assets.stats.covariates import covariate_matrix
from histo_assets.stats.linear_algebra import donor_means, orthonormal_basis, residuals, z_scores


def ratio_schema(kind: str) -> dict[str, pl.DataType]:
    return {f"{kind}_ratio{end}": pl.Float64() for end in ("", "_low", "_high", "_p")}


def ratios_per_sd(
    rows: pl.DataFrame, outcomes: np.ndarray, kind: Literal["odds", "rate"], covariates: Sequence[str]
) -> pl.DataFrame:
    """A logistic (odds) or Poisson (rate) fit of each column on `gap_adj`. Null where it has no solution."""
    design = np.column_stack([rows["gap_adj"], covariate_matrix(rows, covariates)])
    donors = rows["donor_id"].rank("dense").to_numpy()
    fits = []
    for outcome in outcomes.T:
        known = np.isfinite(outcome)
        means = donor_means(np.column_stack([outcome, design])[known], donors[known])
        fits.append(_fit(means[:, 0], z_scores(means[:, 1]), orthonormal_basis(means[:, 2:]), kind))
    return pl.DataFrame(fits, schema=ratio_schema(kind), orient="row").fill_nan(None)


def _fit(outcome: np.ndarray, gap: np.ndarray, basis: np.ndarray, kind: str) -> tuple[float, ...]:
    from statsmodels.genmod.families import Binomial, Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    unsolved = (np.nan,) * 4
    if len(gap) <= basis.shape[1] + 1 or not np.ptp(outcome) or np.allclose(residuals(gap, basis), 0):
        return unsolved
    model = GLM(outcome, np.column_stack([gap, basis]), family=Binomial() if kind == "odds" else Poisson())
    # A covariate level without cases draws warnings, yet leaves the gap's estimate sound.
    with warnings.catch_warnings(action="ignore"):
        # Counts of diseases vary more than Poisson's law allows, so their scale is estimated.
        fit = model.fit(scale=None if kind == "odds" else "X2")
        if not fit.converged or np.allclose(fit.mu, outcome, atol=1e-4):
            return unsolved
        return (*np.exp([fit.params[0], *fit.conf_int()[0]]), fit.pvalues[0])
