import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from histo_assets.analyses.variance.explained import leave_each_out, principal_components, variance_explained
from histo_assets_tests.analyses.people import assert_calibrated, gaps_table


@pytest.mark.parametrize("shape", [(60, 8), (20, 40)])
def test_components_agree_with_scanpy(shape):
    import scanpy as sc

    features = np.random.default_rng(0).normal(size=shape)
    data = sc.AnnData(features.copy())
    sc.pp.scale(data)
    sc.pp.pca(data, n_comps=5)
    scores, shares = principal_components(features)
    np.testing.assert_allclose(shares[:5], data.uns["pca"]["variance_ratio"], rtol=1e-4)
    np.testing.assert_allclose(np.abs(scores[:, :5]), np.abs(data.obsm["X_pca"]), atol=1e-3)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_leaving_factors_out_agrees_with_statsmodels_when_they_overlap():
    rng = np.random.default_rng(1)
    levels = np.eye(4)[rng.integers(0, 4, 80)]
    number = rng.normal(size=(80, 1))
    blocks = [levels, levels[:, :1], number, rng.normal(size=(80, 1))]
    scores, shares = rng.normal(size=(80, 3)) + number + levels[:, 1:], np.array([0.4, 0.2, 0.1])

    def explained(kept):
        design = np.column_stack([np.ones(80), *kept])
        return 100 * shares @ [sm.OLS(score, design).fit().rsquared_adj for score in scores.T]

    ours = leave_each_out(scores, shares, blocks)
    expected = [explained(blocks) - explained(blocks[:at] + blocks[at + 1 :]) for at in range(4)]
    assert ours["percent"].to_list() == pytest.approx(expected, abs=1e-8)
    assert ours["model_percent"][0] == pytest.approx(explained(blocks))
    assert ours["p"][1] is None


def test_a_planted_share_is_recovered():
    rng = np.random.default_rng(2)
    rows = gaps_table(800, rng)
    age = ((rows["age"] - 45) / rows["age"].std()).to_numpy()
    table = variance_explained(rows, 0.5 * age[:, None] + rng.normal(size=(800, 12)))
    by_factor = {row["factor"]: row for row in table.rows(named=True)}
    assert by_factor["age"]["low_percent"] < 20 < by_factor["age"]["high_percent"]
    assert by_factor["age"]["percent"] == pytest.approx(20, abs=2)
    assert by_factor["sex"]["percent"] == pytest.approx(0, abs=0.2)


def test_unrelated_factors_are_not_discoveries():
    rng, shares = np.random.default_rng(3), np.array([0.5, 0.1, 0.05, 0.02])
    tables = [
        leave_each_out(rng.normal(size=(120, 4)), shares, list(1.0 * (rng.random((20, 120, 1)) < 0.3)))
        for _ in range(100)
    ]
    assert_calibrated(pl.concat(tables)["p"])


def test_more_factors_than_donors_give_no_numbers():
    rng = np.random.default_rng(4)
    table = leave_each_out(rng.normal(size=(10, 2)), np.array([0.6, 0.4]), list(rng.normal(size=(12, 10, 1))))
    assert table["percent"].null_count() == 12


def test_rare_flags_among_far_out_donors_are_not_discoveries():
    rng, shares = np.random.default_rng(5), np.full(12, 0.05)
    tables = [
        leave_each_out(
            rng.normal(size=(200, 12)) * rng.lognormal(0, 0.4, (200, 1)),
            shares,
            list(1.0 * (rng.random((20, 200, 1)).argsort(axis=1) < 3)),
        )
        for _ in range(100)
    ]
    assert (pl.concat(tables)["p"] < 0.005).mean() < 0.007


def test_rare_flags_on_real_features_give_no_excess_of_small_p_values(shared_data):
    rng = np.random.default_rng(6)
    values = pl.read_csv(shared_data / "features" / "hisnuc_nuclear_features.csv").drop("Image", "sheet")
    scores, shares = principal_components(values[:400].to_numpy())
    flags = 1.0 * (rng.random((200, 20, 400, 1)).argsort(axis=2) < 6)
    p = pl.concat(leave_each_out(scores, shares, list(blocks)) for blocks in flags)["p"]
    assert (p < 0.005).mean() < 0.0075
    assert 0.02 < (p < 0.05).mean() < 0.06
