import numpy as np
import polars as pl
import pytest
from scipy import stats

from histo_assets.analyses.across_tissues.gaps import gap_correlations, outlying_donors
from histo_assets_tests.analyses.people import assert_calibrated, gaps_table, reference


def test_shared_ageing_shows_only_between_the_tissues_that_share_it():
    rng = np.random.default_rng(0)
    donors, shared = gaps_table(300, rng), rng.normal(0, 4, 300)
    gaps = pl.concat(
        donors.with_columns(
            tissue=pl.lit(f"t{at:02}"), gap_adj=rng.normal(0, 4, 300) + shared * (at < 2)
        ).sample(250, seed=at)
        for at in range(30)
    )
    pairs = gap_correlations(gaps)
    assert len(pairs) == 30 * 29 / 2
    assert pairs["tissue", "other_tissue"].row(0) == ("t00", "t01")
    assert pairs["r"][0] == pytest.approx(0.5, abs=0.12)
    assert_calibrated(pairs["p"][1:])
    both = gaps.filter(tissue="t00").join(gaps.filter(tissue="t01"), on="donor_id")
    fit = reference("gap_adj_right ~ gap_adj + age + sex", both).fit()
    # The curve of age has its knots from each tissue's donors, and not from those in both.
    assert pairs["effect_years", "se_years", "n"].row(0) == pytest.approx(
        (fit.params["gap_adj"], fit.bse["gap_adj"], fit.nobs), rel=0.05
    )


def test_outliers_are_judged_within_each_tissue():
    rng = np.random.default_rng(1)
    narrow, wide = rng.uniform(-1, 1, 100), rng.uniform(-20, 20, 100)
    narrow[:2] = 8, -8
    gaps = pl.concat(
        gaps_table(100, rng, tissue).with_columns(gap_adj=gap) for tissue, gap in (("a", narrow), ("b", wide))
    ).filter(pl.col("slide_id") != "d0001-b")
    columns = ("donor_id", "dominant_tissue", "n_outlying", "n_sampled")
    assert outlying_donors(gaps)[columns].rows() == [("d0000", "a", 1, 2)]
    assert outlying_donors(gaps, both_ways=True)[columns].rows()[1:] == [("d0001", "a", 1, 1)]
    assert outlying_donors(gaps, 50, umap=True).is_empty()


def test_normal_gaps_give_the_normal_share_of_outliers_with_scipys_z_scores():
    rng = np.random.default_rng(2)
    gaps = pl.concat(gaps_table(1000, rng, f"t{at:02}") for at in range(40))
    outliers = outlying_donors(gaps.drop("sex"))
    assert stats.binomtest(outliers["n_outlying"].sum(), len(gaps), stats.norm.sf(3)).pvalue > 0.01
    z = stats.zscore(gaps["gap_adj"].to_numpy().reshape(40, 1000), axis=1, ddof=1).max(axis=0)
    assert outliers["dominant_z"].to_list() == pytest.approx(z[z >= 3])
