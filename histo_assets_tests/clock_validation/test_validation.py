import numpy as np
import polars as pl
import pytest

from histo_assets.clock_validation.settings import ValidationSettings
from histo_assets.clock_validation.tile_reliability import icc, tile_reliability
from histo_assets.clock_validation.transfer import held_out_predictions, transfer_matrix
from histo_assets.clocks.clock import load_clock
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.settings import ClockSettings
from histo_assets.clocks.tissues import split_by_tissue
from histo_assets.demo.study import add_settings
from histo_assets.pooled_clocks.pooling import organ_pools
from histo_assets.store.features import SlideFeatures
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.clocks.made_up import made_up, stacked
from histo_assets_tests.support import build_all, feature_study

QUICK = ClockSettings(permutations=0)


def test_icc_matches_shrout_and_fleiss():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert icc(ratings) == pytest.approx((0.715, 0.342, 0.946), abs=1e-3)


def test_reliability_follows_the_planted_tile_noise():
    data, rng = made_up(n_features=1, noise=0.01), np.random.default_rng(0)
    years_per_unit = data.obs["age"].std() / data.values.std()
    features = SlideFeatures(data.obs.with_columns(n_tiles=700), data.values, data.names)

    def read_tiles(slide_id):
        return data.take([slide_id]).values + rng.normal(0, 6 / years_per_unit, (700, 1))

    table = tile_reliability(features, data.obs, read_tiles, QUICK, ValidationSettings())
    assert table["n_tiles"].to_list() == [4, 16, 64]
    assert table["within_slide_sd_years"].to_list() == pytest.approx([3, 1.5, 0.75], rel=0.08)
    assert table["meets_precision"].to_list() == [False, False, True]
    # Here the gap is all tile noise, which the ICC of age would hide.
    assert table["icc_age"].min() > 0.95
    assert table["icc_gap"].max() < 0.3


def test_transfer_finds_a_shared_signal_and_never_sees_the_donor():
    noise = made_up(tissue="C", seed=2)
    noise.values[:] = np.random.default_rng(5).normal(0, 6, noise.values.shape)
    features = stacked(made_up(tissue="A"), made_up(tissue="B", seed=1), noise)
    tissues, _ = split_by_tissue(features.obs, QUICK)
    table = transfer_matrix(features, tissues, QUICK)
    r = {(source, target): r for source, target, r in table.select("source", "target", "pearson_r").rows()}
    assert r["A", "B"] > 0.95
    assert abs(r["A", "C"]) < 0.3
    own = fit_tissue(features, tissues["A"], QUICK).metrics["mae_years"][0]
    assert table.filter(source="A", target="A")["mae_years"][0] == pytest.approx(own)
    altered = tissues["A"].with_columns(age=pl.col("age") + 40 * (pl.int_range(100) == 0))
    before, after = (
        held_out_predictions(features, rows, tissues["B"], QUICK) for rows in (tissues["A"], altered)
    )
    assert before[0] == after[0]
    assert (before != after).mean() > 0.6


def test_an_organ_pools_its_tissues():
    pools = organ_pools(["Brain - Cortex", "Lung", "Brain - Cerebellum"])
    assert [(pool.name, len(pool.tissues)) for pool in pools] == [("organ:Brain", 2), ("organ:Lung", 1)]


def test_switches_add_their_tables_and_clocks(tmp_path):
    feature_study(tmp_path)
    assert not [step for step in open_workspace(tmp_path).steps.values() if step.group == "validation"]
    switches = dict.fromkeys(["transfer", "organ_clocks", "pan_tissue_clocks"], True)
    add_settings(tmp_path, {"validation": switches | {"regressors": ["ridge", "huber"], "tissues": ["lung"]}})
    build_all(tmp_path, "validation,pooled_results,clock")
    workspace = open_workspace(tmp_path)
    assert len(workspace.read_table("clock_transfer")) == 9
    compared = workspace.read_table("regressor_comparison")
    assert compared.select("tissue", "regressor").rows() == [("Lung", "ridge"), ("Lung", "huber")]
    assert compared["mae_years"][0] == pytest.approx(
        workspace.read_table("clock").filter(tissue="Lung")["mae_years"][0]
    )
    assert len(workspace.read_table("pooled_clock")) == 5
    card = load_clock(tmp_path / "results" / "pooled" / "pan-tissue.clock").card
    assert (len(card.training_tissues), card.metrics["n_slides"], card.metrics["n_donors"]) == (3, 240, 80)
