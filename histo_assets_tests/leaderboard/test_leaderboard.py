import numpy as np
import polars as pl
import pytest
from scipy import stats

from histo_assets.clocks.settings import ClockSettings
from histo_assets.leaderboard.ranking import predictions_by_encoder, rank_encoders
from histo_assets.stats.paired import paired_errors
from histo_assets.store.features import SlideFeatures


def donors(n, rng):
    ids = [f"d{i:03}" for i in range(n)]
    return pl.DataFrame({"slide_id": ids, "donor_id": ids, "age": rng.uniform(20, 70, n)}).with_columns(
        tissue=pl.lit("Lung"), age_kind=pl.lit("exact")
    )


def test_the_paired_interval_is_scipys_and_counts_donors_not_slides():
    rng = np.random.default_rng(0)
    rows = donors(200, rng)
    shared = rows["age"].to_numpy() + rng.normal(0, 6, 200)
    predicted = {"a": shared, "b": shared + rng.normal(0, 2, 200)}
    differences = np.abs(predicted["b"] - rows["age"].to_numpy()) - np.abs(shared - rows["age"].to_numpy())
    expected = stats.bootstrap([differences], np.mean, method="percentile", rng=0).confidence_interval

    ours = paired_errors(rows, predicted, 0).drop("n_slides")
    doubled = paired_errors(pl.concat([rows, rows]), {k: np.tile(v, 2) for k, v in predicted.items()}, 0)

    assert ours.select("^difference_years_.*$").row(1) == pytest.approx(expected, abs=0.03)
    assert doubled.drop("n_slides").row(1) == pytest.approx(ours.row(1))


def test_equal_models_are_rarely_told_apart():
    rng = np.random.default_rng(1)
    rows, apart = donors(80, rng), 0
    for seed in range(150):
        predicted = {name: rows["age"].to_numpy() + rng.normal(0, 5, 80) for name in "ab"}
        low, high = paired_errors(rows, predicted, seed).select("^difference_years_.*$").row(1)
        apart += not low < 0 < high
    assert 1 <= apart <= 15


def test_the_better_encoder_wins_on_the_slides_that_both_have():
    rng = np.random.default_rng(2)
    rows = donors(100, rng)
    features = {
        name: SlideFeatures(rows, rows["age"].to_numpy()[:, None] + rng.normal(0, sd, (100, 3)), list("xyz"))
        for name, sd in (("noisy", 15), ("sharp", 4))
    }
    features["sharp"] = features["sharp"].take(rows["slide_id"].to_list()[:9:-1])

    predictions = predictions_by_encoder(features, "Lung", ClockSettings())
    best = rank_encoders(predictions, 0).row(0, named=True)

    assert len(predictions) == 2 * len(predictions.select("slide_id", "fold").unique()) == 180
    assert (best["encoder"], best["reference"], best["rank"]) == ("sharp", "noisy", 1)
    assert best["difference_years_high"] < 0
