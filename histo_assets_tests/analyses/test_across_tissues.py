import numpy as np
import polars as pl
import pytest

from histo_assets.analyses.across_tissues import gap_correlations, outlying_donors
from histo_assets_tests.analyses.people import assert_calibrated, gaps_table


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
