"""Intervals, the far-from-training mark, and recalibration."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

import histo_assets as ha
from histo_assets.clocks.clock import load_clock, write_clock
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.recalibration import recalibrated
from histo_assets.clocks.scoring import FAR_FROM_TRAINING, score_features
from histo_assets.clocks.settings import ClockSettings
from histo_assets.errors import HistoError
from histo_assets.stats.folds import donor_folds, splits
from histo_assets_tests.clocks.made_up import made_up
from histo_assets_tests.clocks.real_lung import frame, real_lung
from histo_assets_tests.support import histo_here

QUICK = ClockSettings(permutations=0)


@pytest.fixture(scope="module")
def clock():
    data = made_up(200, n_features=30)
    return fit_tissue(data, data.obs, QUICK).clock


@pytest.fixture(scope="module")
def held_out(shared_data):
    """For each fifth of the real lung donors: a clock fitted on the rest, their features and their rows.

    They are split three ways, since a decade has as few as 30 donors.
    """
    features, rows = real_lung(shared_data)
    table = frame(features)
    return [
        (
            ha.fit(table.filter(train), rows, permutations=0).clocks["Lung"],
            table.filter(test),
            rows.filter(test),
        )
        for seed in (1, 2, 3)
        for train, test in splits(donor_folds(rows["donor_id"], 5, seed))
    ]


def test_new_real_donors_of_every_decade_are_covered_and_have_no_gap_on_average(held_out):
    scores = pl.concat(ha.score(features, clock, rows) for clock, features, rows in held_out)
    is_covered = pl.col("age").is_between("lower", "upper")
    decades = scores.group_by(pl.col("age") // 10).agg(
        is_covered.mean().alias("covered"), pl.col("^gap.*$").mean()
    )
    assert decades["covered"].min() >= 0.8
    assert decades["gap"].abs().max() > 10
    assert decades["gap_adj"].abs().max() <= 2.5
    assert 0.87 <= scores.select(is_covered).mean().item() <= 0.94
    assert (scores["upper"] - scores["lower"]).mean() < 40
    assert kstest(scores["gap_percentile"] / 100, "uniform").statistic < 0.06
    assert (scores["status"] != "ok").mean() < 0.02


def test_a_cohort_moved_by_half_an_sd_is_flagged_and_one_of_the_young_is_not(held_out, tmp_path):
    for clock, features, rows in held_out:
        values = pl.exclude("slide_id")
        moved = features.with_columns(values + values.std() / 2)
        assert (ha.score(moved, clock)["status"] == "shifted_cohort").mean() > 0.9
        assert "shifted_cohort" not in ha.score(features.filter(rows["age"] < 42), clock)["status"]
    write_clock(clock, tmp_path / "a.clock")
    moved.write_parquet(tmp_path / "f.parquet")
    said = histo_here(
        "score", tmp_path / "f.parquet", "--clock", tmp_path / "a.clock", "--out", tmp_path / "s.csv"
    )
    assert said.output.startswith("As a group, these slides differ")


def test_an_age_that_the_clock_never_saw_is_flagged(clock):
    new = made_up(2, n_features=30, seed=1)
    scores = score_features(clock, new, new.obs.with_columns(age=pl.Series([50.0, 4.0])))
    assert scores["status"].to_list() == ["ok", "age_outside_training"]
    assert scores["reason"][1].endswith("from 20 to 80")


@given(st.lists(st.floats(-50, 200), min_size=1))
def test_an_interval_holds_its_own_prediction_and_rises_with_it(clock, predicted):
    lower, upper = clock.card.interval(predicted := np.sort(predicted))
    assert ((lower <= predicted) & (predicted <= upper)).all()
    assert min(np.diff(lower, prepend=-99).min(), np.diff(upper, prepend=-99).min()) >= 0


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


def test_sampling_error_widens_an_interval(clock):
    plain, sampled = (np.ptp(clock.card.interval(np.array([50.0]), error)) for error in (0, 3))
    assert sampled > plain
