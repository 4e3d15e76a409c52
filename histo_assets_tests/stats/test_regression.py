import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.stats import linregress
from statsmodels.stats.multitest import multipletests

from histo_assets.stats.covariates import LINEAR_AGE
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import associate, slopes
from histo_assets_tests.analyses.people import assert_agrees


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
    ours = associate(
        rows, *(values if side == "v" else side for side in (outcome, predictor)), [LINEAR_AGE, "sex"]
    )
    for column, row in zip(values.T, ours.rows(named=True), strict=True):
        fit = smf.ols(f"{formula} + age + sex", rows.to_pandas().assign(v=column)).fit()
        assert_agrees(row["effect"], row["se"], fit, predictor)
        assert row["n"] == fit.nobs


def test_without_covariates_it_is_scipys_line():
    rng = np.random.default_rng(5)
    rows, values = people(60, rng), rng.uniform(size=60)
    ours, theirs = associate(rows, values, "gap_adj", ()), linregress(rows["gap_adj"], values)
    assert ours["effect", "se", "r", "p"].row(0) == pytest.approx(
        (theirs.slope, theirs.stderr, theirs.rvalue, theirs.pvalue)
    )


def test_a_missing_covariate_loses_no_donor_and_a_lone_batch_no_information():
    rng = np.random.default_rng(6)
    rows = people(60, rng).with_columns(
        hardy_scale=pl.Series([None, "Slow death", "Ventilator case"] * 20),
        autolysis=pl.Series([0.0, 1.0, None, 3.0] * 15),
        batch="donor_id",
    )
    (row,) = associate(rows, rng.normal(size=60), "gap_adj").rows(named=True)
    assert (row["n"], row["adjusted_for"]) == (60, "age, sex, batch, hardy_scale, autolysis")
    assert row["p"] is not None


def test_flags_in_the_noisier_batch_are_not_discoveries():
    rng = np.random.default_rng(7)
    is_noisy = np.arange(400) < 100
    flags = rng.random((400, 3000)) < np.where(is_noisy, 0.4, 0.02)[:, None]
    rows = people(400, rng).with_columns(pl.col("gap_adj") * (1 + 2 * is_noisy), batch=is_noisy.astype(str))
    assert 0.03 < (associate(rows, "gap_adj", 1.0 * flags)["p"] < 0.05).mean() < 0.07


def test_rare_flags_among_heavy_tails_give_no_excess_of_tiny_p_values():
    rng, p = np.random.default_rng(8), []
    for _ in range(10):
        rows = people(300, rng).with_columns(gap_adj=rng.standard_t(5, 300))
        flags = rng.permuted(np.tile(np.arange(300)[:, None] < 4, 4000), axis=0)
        p.append(slopes(rows, "gap_adj", 1.0 * flags)["p"])
    assert (pl.concat(p) < 0.001).mean() < 0.0015


def test_what_two_measures_share_through_an_age_bracket_is_no_effect():
    rng = np.random.default_rng(9)
    age = rng.uniform(20, 70, 3000)
    middle = age // 10 * 10 + 5
    rows = people(3000, rng).with_columns(
        age=middle, expected_age=middle, gap_adj=age - middle + rng.normal(0, 3, 3000)
    )
    follower = age + rng.normal(0, 5, 3000)
    assert associate(rows, follower, "gap_adj")["r"][0] > 0.3
    (row,) = associate(rows.with_columns(age_kind=pl.lit("bracket_midpoint")), follower, "gap_adj").rows(
        named=True
    )
    assert abs(row["r"]) < 0.05


def test_a_donors_repeated_slides_add_no_evidence():
    rng = np.random.default_rng(1)
    rows, values = people(40, rng), rng.normal(size=(40, 3))
    once = associate(rows, values, "gap_adj")
    thrice = associate(pl.concat([rows] * 3), np.tile(values, (3, 1)), "gap_adj")
    assert_frame_equal(thrice, once, abs_tol=0.02)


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
