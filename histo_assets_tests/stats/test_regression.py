import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import associate


def people(n, rng):
    return pl.DataFrame(
        {
            "donor_id": [f"d{i}" for i in range(n)],
            "age": rng.uniform(20, 70, n),
            "sex": rng.choice(["male", "female"], n),
            "gap_adj": rng.normal(0, 5, n),
        }
    )


@pytest.mark.parametrize("formula", ["v ~ gap_adj", "gap_adj ~ v"])
def test_agrees_with_statsmodels_where_values_are_missing(formula):
    rng = np.random.default_rng(0)
    rows = people(60, rng)
    values = rng.normal(size=(60, 4)) + 0.1 * rows.select("gap_adj").to_numpy()
    values[:7, 1] = values[20:23, 3] = np.nan
    outcome, predictor = formula.split(" ~ ")
    ours = associate(rows, *(values if side == "v" else side for side in (outcome, predictor)))
    for column, row in zip(values.T, ours.rows(named=True), strict=True):
        fit = smf.ols(f"{formula} + age + sex", rows.to_pandas().assign(v=column)).fit()
        expected = [fit.params[predictor], *fit.conf_int().loc[predictor], fit.pvalues[predictor], fit.nobs]
        assert [row[name] for name in ("effect", "low", "high", "p", "n")] == pytest.approx(expected)


def test_a_donors_repeated_slides_add_no_evidence():
    rng = np.random.default_rng(1)
    rows, values = people(40, rng), rng.normal(size=(40, 3))
    once = associate(rows, values, "gap_adj")
    thrice = associate(pl.concat([rows] * 3), np.tile(values, (3, 1)), "gap_adj")
    np.testing.assert_allclose(thrice.to_numpy(), once.to_numpy())


def test_null_data_gives_uniform_p_values_despite_confounding_by_age():
    rng = np.random.default_rng(2)
    rows = people(80, rng).with_columns(pl.col("gap_adj") + pl.col("age"))
    effects = associate(rows, rng.normal(size=(80, 5000)) + rows.select("age").to_numpy(), "gap_adj")
    assert (effects["p"] < 0.05).mean() == pytest.approx(0.05, abs=0.01)
    assert effects["q"].min() > 0.05


def test_what_cannot_be_estimated_is_null():
    rows = people(20, np.random.default_rng(3)).with_columns(ischemic_minutes=pl.lit(None, pl.Float64))
    values = np.column_stack([np.full(20, 0.1), np.full(20, np.nan), rows["age"], np.arange(20)])
    effects = associate(rows, "gap_adj", values)
    assert effects["q"].is_null().to_list() == [True, True, True, False]
    assert effects["n"].to_list() == [20, 0, 20, 20]
    assert associate(rows, "gap_adj", values[:, :0]).is_empty()
    assert associate(rows.clear(), "gap_adj", values[:0])["p"].is_null().all()


def test_the_predictor_is_never_its_own_covariate():
    rows = people(30, np.random.default_rng(4))
    values = (2 * rows["age"] + rows["gap_adj"] / 100).to_numpy()
    assert associate(rows, values, "age")["effect"][0] == pytest.approx(2, abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=1))
def test_q_is_benjamini_hochberg_over_the_tested_rows(p):
    q = with_q(pl.DataFrame({"p": [None, *p]}, schema={"p": pl.Float64}))["q"]
    assert q[0] is None
    assert q[1:].to_list() == pytest.approx(multipletests(p, method="fdr_bh")[1])
