"""Made-up gaps tables."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.interpolate import CubicSpline

from histo_assets.stats.splines import knots_for, most_terms


def gaps_table(n, rng, tissue="Lung"):
    return pl.DataFrame(
        {
            "slide_id": [f"d{i:04}-{tissue}" for i in range(n)],
            "donor_id": [f"d{i:04}" for i in range(n)],
            "tissue": tissue,
            "age": rng.uniform(20, 70, n),
            "age_kind": "exact",
            "sex": rng.choice(["male", "female"], n),
            "gap_adj": rng.normal(0, 4, n),
        }
    )


def assert_calibrated(p):
    """Of p-values from null data: no more fall under 0.05 than chance allows, and not far fewer."""
    p = np.asarray(p)
    assert abs((p < 0.05).mean() - 0.05) < 3.5 * np.sqrt(0.05 * 0.95 / len(p)), (p < 0.05).mean()


def reference(formula, rows, model=smf.ols):
    """statsmodels' model, with SciPy's natural cubic spline in place of the term `age`."""
    age = rows["age"].to_numpy()
    knots = knots_for(age, most_terms(rows["donor_id"].n_unique()))
    curves = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(age).T[1:]
    terms = {f"curve{at}": curve for at, curve in enumerate(curves)}
    return model(formula.replace(" age ", f" {' + '.join(terms)} "), rows.with_columns(**terms).to_pandas())


def assert_agrees(effect, se, fit, term):
    """With even, normal errors the allowances for others add little, and take nothing away."""
    assert effect == pytest.approx(fit.params[term], rel=1e-3)
    assert 0.999 < se / fit.bse[term] < 1 + 1.5 / np.sqrt(fit.nobs)
