"""Intervals, the far-from-training mark, and recalibration."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from histo_assets.clocks.clock import load_clock, write_clock
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.recalibration import recalibrated
from histo_assets.clocks.scoring import FAR_FROM_TRAINING, score_features
from histo_assets.clocks.settings import ClockSettings
from histo_assets.errors import HistoError
from histo_assets.stats.folds import donor_folds, splits
from histo_assets.tables.features import read_features
from histo_assets.tables.metadata import read_metadata
from histo_assets_tests.clocks.made_up import made_up

QUICK = ClockSettings(permutations=0)


@pytest.fixture(scope="module")
def clock():
    data = made_up(200, n_features=30)
    return fit_tissue(data, data.obs, QUICK).clock


def test_intervals_cover_held_out_donors_of_the_real_lung_embeddings(shared_data):
    features = read_features(shared_data / "features" / "hipt_lung.parquet")
    rows = read_metadata(shared_data / "gtex" / "GTEx Portal.csv")
    rows = rows.filter(pl.col("slide_id").is_in(features.slide_ids))
    scores = pl.concat(
        score_features(
            fit_tissue(features, rows.filter(train), QUICK).clock,
            features.take(rows.filter(test)["slide_id"].to_list()),
            rows,
        )
        for train, test in splits(donor_folds(rows["donor_id"], 5, seed=1))
    )
    assert 0.87 <= scores["age"].is_between(scores["lower"], scores["upper"]).mean() <= 0.93
    assert (scores["status"] == FAR_FROM_TRAINING).mean() < 0.02


@pytest.mark.parametrize(
    ("change", "low", "high"),
    [
        (lambda values: values, 0, 0.02),
        (lambda values: values + 25, 0.98, 1),
        (lambda values: values * np.r_[1000, np.ones(29)], 0.95, 1),
        (lambda _: made_up(300, n_features=30, direction_seed=1).values, 0.5, 1),
    ],
    ids=["same", "shifted", "other unit", "other tissue"],
)
def test_far_slides_are_marked_and_still_scored(clock, change, low, high):
    new = made_up(300, n_features=30, seed=1)
    scores = score_features(clock, replace(new, values=change(new.values)))
    assert low <= (scores["status"] == FAR_FROM_TRAINING).mean() <= high
    assert scores["predicted_age"].is_finite().all()


def test_a_changed_byte_in_a_clock_file_is_refused(clock, tmp_path):
    write_clock(clock, path := tmp_path / "a.clock")
    assert load_clock(path).version == clock.version
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)
    with pytest.raises(HistoError, match="damaged"):
        load_clock(path)


def test_an_empty_covariate_is_treated_alike_alone_and_in_a_batch():
    data = made_up()
    rows = data.obs.with_columns(sex=pl.Series([None, *["male", "female", "male"] * 33]))
    clock = fit_tissue(data, rows, ClockSettings(covariates=("sex",), permutations=0)).clock
    assert score_features(clock, data.take(data.slide_ids[:1]), rows).equals(
        score_features(clock, data, rows)[0]
    )
    with pytest.raises(HistoError, match="covariates sex"):
        score_features(clock, data)


def test_recalibration_removes_a_bias_without_seeing_a_donors_own_age(clock):
    new = made_up(60, n_features=30, seed=2)
    scores = score_features(clock, new, new.obs).with_columns(
        predicted_age=pl.col("predicted_age") / 2 + 40, age=pl.when(pl.int_range(60) > 0).then("age")
    )
    result = recalibrated(scores)
    assert (result["recalibrated_age"] - new.obs["age"]).abs().mean() < 2
    assert result["predicted_age"].equals(scores["predicted_age"])
    assert result["recalibration"].to_list() == ["fitted_on_known_ages"] + ["cross_validated"] * 59
    changed = recalibrated(scores.with_columns(age=pl.col("age") + 50 * (pl.int_range(60) == 5)))
    moved = changed["recalibrated_age"] != result["recalibrated_age"]
    assert moved.to_list() == [row != 5 for row in range(60)]
    with pytest.raises(HistoError, match="needs 10"):
        recalibrated(scores.head(8))
