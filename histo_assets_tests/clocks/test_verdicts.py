"""Clocks that do not hold say so, and nothing is found through them."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import histo_assets as ha
from histo_assets.analyses.across_tissues.gaps import gap_correlations, outlying_donors
from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.pathology.effects import pathology_effects
from histo_assets.blood.settings import BloodSettings
from histo_assets.blood.targets import blood_targets
from histo_assets.clocks.batches import shuffled_ages
from histo_assets_tests.analyses.test_pathology import findings
from histo_assets_tests.clocks.made_up import made_up
from histo_assets_tests.clocks.real_lung import frame, real_lung
from histo_assets_tests.support import histo_here


@pytest.fixture(scope="module")
def lung(shared_data):
    """With the embeddings dealt out at random too, and an offset as large as their spread."""
    features, rows = real_lung(shared_data)
    rng = np.random.default_rng(0)
    offset = rng.normal(size=len(features.names)) * features.values.std(axis=0)
    return features, rows, rng.permutation(features.values), offset


@pytest.fixture(scope="module")
def two_scanners(lung):
    """Older donors went to the second, and only its slides are often marked."""
    rng = np.random.default_rng(1)
    is_second = lung[1]["age"].to_numpy() + rng.normal(0, 10, len(lung[1])) > 55
    return is_second, rng.random(len(is_second)) < np.where(is_second, 0.6, 0.1)


def fit_with_scanners(lung, two_scanners, values, header="Scanner", **options):
    features, rows, _, offset = lung
    table = rows.with_columns(pl.Series(header, np.where(two_scanners[0], "B", "A")))
    return ha.fit(
        frame(features, values + np.outer(two_scanners[0], offset)), table, permutations=39, **options
    )


def test_a_clock_that_knows_only_the_scanner_is_confounded_and_finds_nothing(lung, two_scanners):
    fitted = fit_with_scanners(lung, two_scanners, lung[2])
    (metrics,) = fitted.metrics.rows(named=True)
    assert (metrics["verdict"], metrics["r2"] > 0.2) == ("confounded", True)
    assert metrics["new_batch_mae_years"] > metrics["baseline_mae_years"]
    gaps = lung[1].select("slide_id").join(fitted.age_gaps, on="slide_id", maintain_order="left")
    (row,) = pathology_effects(gaps, findings(gaps, marked=two_scanners[1])).rows(named=True)
    assert (row["verdict"], row["q"]) == ("confounded", None)
    assert (row["plain_effect_years"] > 3, abs(row["effect_years"]) < 0.5) == (True, True)
    assert set(ha.score(frame(lung[0]), fitted.clocks["Lung"])["status"]) == {"confounded"}


def test_a_true_clock_stays_usable_beside_the_same_scanners_under_any_header(lung, two_scanners):
    fitted = fit_with_scanners(lung, two_scanners, lung[0].values, "Machine", columns={"batch": "machine"})
    assert fitted.metrics["verdict", "n_batches"].row(0) == ("usable", 2)


def test_labels_that_follow_a_curve_of_age_are_not_found(lung):
    features, rows, unrelated, offset = lung
    age, rng = rows["age"].to_numpy(), np.random.default_rng(2)
    values = unrelated + np.outer(1 / (1 + np.exp((50 - age) / 2.5)), offset)
    gaps = ha.fit(frame(features, values), rows, permutations=0).age_gaps
    is_likely = gaps["age"].is_between(53, 61).to_numpy()
    labels = {f"l{at}": rng.random(len(age)) < np.where(is_likely, 0.5, 0.05) for at in range(20)}
    assert pathology_effects(gaps, findings(gaps, **labels))["q"].min() > 0.05
    straight = ha.fit(frame(features, values), rows, permutations=0, age_trend="linear").age_gaps
    assert pathology_effects(straight, findings(gaps, **labels), covariates=["linear_age"])["q"].max() < 0.05


@pytest.mark.parametrize("options", [["--permutations", 200], ["--regressor", "bayesian_ridge"]])
def test_a_clock_without_signal_says_so_wherever_it_is_used(lung, tmp_path, options):
    frame(lung[0], lung[2])[:60].write_parquet(features := tmp_path / "f.parquet")
    lung[1].write_csv(table := tmp_path / "slides.csv")
    assert (
        "Lung clock is no_signal"
        in histo_here("fit", features, "--metadata", table, "--out", tmp_path / "fit", *options).output
    )
    assert pl.read_csv(tmp_path / "fit" / "age_gaps.csv")["verdict"].unique().to_list() == ["no_signal"]
    scored = histo_here(
        "score", features, "--clock", tmp_path / "fit/clocks/lung.clock", "--out", tmp_path / "s.csv"
    )
    assert scored.output.startswith("This clock is no_signal")
    assert set(pl.read_csv(tmp_path / "s.csv")["status"]) == {"no_signal"}


def test_batch_metrics_equal_independent_references():
    data = made_up(150)
    rows = data.obs.with_columns(site=pl.col("age").qcut(3, labels=list("abc")).cast(pl.String).shuffle(0))
    fitted = ha.fit(frame(data), rows, alpha=5, scaling="standard", permutations=0)
    (metrics,), gaps = fitted.metrics.rows(named=True), fitted.age_gaps.to_pandas()
    within = [smf.ols(f"{side} ~ batch", gaps).fit() for side in ("age", "predicted_age")]
    assert metrics["batch_p"] == pytest.approx(within[0].f_pvalue)
    assert metrics["within_batch_r"] == pytest.approx(np.corrcoef(within[0].resid, within[1].resid)[0, 1])
    ridge = make_pipeline(StandardScaler(), Ridge(5))
    unseen = cross_val_predict(ridge, data.values, rows["age"], groups=rows["site"], cv=LeaveOneGroupOut())
    assert metrics["new_batch_mae_years"] == pytest.approx(np.abs(unseen - rows["age"].to_numpy()).mean())


def test_ages_are_shuffled_between_donors_of_one_batch():
    donors, age = np.repeat(np.arange(20), 2), np.repeat(np.arange(20.0), 2)
    shuffled = shuffled_ages(age, donors, donors // 10, 50, seed=0)
    assert (shuffled // 10 == age[:, None] // 10).all()
    assert (shuffled[::2] == shuffled[1::2]).all()
    assert (shuffled != age[:, None]).mean() > 0.8


def test_a_tissue_whose_clock_does_not_hold_stays_out_of_what_pools_tissues():
    good, noise = made_up(120, "Lung"), made_up(120, "Skin", seed=1, noise=1e4)
    gaps = ha.fit(pl.concat(map(frame, (good, noise))), pl.concat([good.obs, noise.obs])).age_gaps
    assert dict(gaps["tissue", "verdict"].unique().rows()) == {"Lung": "usable", "Skin": "no_signal"}
    assert systemic_gaps(gaps)["gap_adj"].to_list() == gaps.filter(tissue="Lung")["gap_adj"].to_list()
    assert gap_correlations(gaps)["verdict", "q"].rows() == [("no_signal", None)]
    assert set(outlying_donors(gaps, 1)["dominant_tissue"]) == {"Lung"}
    targets, _ = blood_targets(gaps, gaps["donor_id"], BloodSettings(min_donors=20, min_tissues=1))
    assert set(targets["tissue"]) == {"Lung", "systemic"}
