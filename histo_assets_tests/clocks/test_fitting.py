import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from histo_assets.clocks.clock import load_clock, write_clock
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.scoring import score_features
from histo_assets.clocks.settings import ClockSettings
from histo_assets.errors import HistoError
from histo_assets.stats.folds import donor_folds
from histo_assets.stats.metrics import accuracy
from histo_assets.store.features import SlideFeatures


def tissue(n_donors=150, signal=1.0, slides_each=1, p=30, seed=0):
    """Synthetic features that give each donor away, and carry `signal` times their apparent age."""
    rng = np.random.default_rng(seed)
    age, offset = rng.uniform(20, 70, n_donors), rng.normal(0, 5, n_donors)
    own = signal * np.outer(age + offset, rng.normal(size=p)) + rng.normal(0, 25, (n_donors, p))
    donors = np.repeat(np.arange(n_donors), slides_each)
    rows = pl.DataFrame(
        {
            "slide_id": [f"slide-{i:04}" for i in range(len(donors))],
            "donor_id": [f"donor-{i}" for i in donors],
            "tissue": "Lung",
            "age": age[donors],
            "age_kind": "exact",
            "sex": rng.choice(["male", "female"], n_donors)[donors],
            "ischemic_minutes": (10 * age + rng.normal(0, 100, n_donors))[donors],
            "offset": offset[donors],
        }
    )
    values = own[donors] + rng.normal(0, 1, (len(donors), p))
    return SlideFeatures(rows.select("slide_id"), values, [f"f{i}" for i in range(p)]), rows


def test_metrics_equal_independent_references():
    features, rows = tissue()
    fit = fit_tissue(features, rows, ClockSettings())
    metrics, age = fit.metrics.row(0, named=True), rows["age"].to_numpy()
    predicted, folds = fit.gaps["predicted_age"], PredefinedSplit(fit.gaps["fold"])
    line = stats.linregress(age, predicted)
    guessed = cross_val_predict(DummyRegressor(), features.values, age, cv=folds)
    expected = {
        "mae_years": mean_absolute_error(age, predicted),
        "baseline_mae_years": mean_absolute_error(age, guessed),
        "r2": r2_score(age, predicted),
        "pearson_r": line.rvalue,
        "slope": line.slope,
        "intercept_years": line.intercept,
        "permutation_p": 1 / 201,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_the_interval_matches_scipys_bootstrap_of_donors():
    rng = np.random.default_rng(0)
    age, error = rng.uniform(20, 70, 200), rng.normal(0, 6, 200)
    ours = accuracy(np.repeat(age, 4), np.repeat(age + error, 4), np.repeat(np.arange(200), 4), seed=0)
    theirs = stats.bootstrap([np.abs(error)], np.mean, method="percentile", rng=rng).confidence_interval
    assert (ours["mae_years_low"], ours["mae_years_high"]) == pytest.approx(tuple(theirs), abs=0.08)


def test_the_papers_design_equals_a_scikit_learn_pipeline():
    features, rows = tissue()
    settings = ClockSettings(alpha=2, scaling="standard", covariates=("sex", "ischemic_minutes"))
    fit = fit_tissue(features, rows, settings)
    design = np.c_[features.values, rows["sex"] == "female", rows["sex"] == "male", rows["ischemic_minutes"]]
    pipeline, folds = make_pipeline(StandardScaler(), Ridge(2)), PredefinedSplit(fit.gaps["fold"])
    expected = cross_val_predict(pipeline, design, rows["age"], cv=folds)
    np.testing.assert_allclose(fit.gaps["predicted_age"], expected)
    assert fit.metrics["covariate_mae_years"][0] < fit.metrics["baseline_mae_years"][0]
    with pytest.raises(HistoError, match="sex, ischemic_minutes"):
        score_features(fit.clock, features)


def test_nothing_is_found_in_noise_even_when_slides_give_their_donor_away():
    fits = [
        fit_tissue(*tissue(60, signal=0, slides_each=3, p=100, seed=seed), ClockSettings(permutations=39))
        for seed in range(30)
    ]
    metrics = pl.concat(fit.metrics for fit in fits)
    assert metrics["r2"].mean() < 0
    assert (metrics["permutation_p"] <= 0.05).sum() <= 4
    assert (metrics["verdict"] == "no_signal").sum() >= 27
    assert 0.3 < metrics["permutation_p"].mean() < 0.7
    assert all(fit.gaps.select(pl.n_unique("fold").over("donor_id")).max().item() == 1 for fit in fits)


def test_adjusted_gaps_are_cross_fitted_ols_residuals_and_recover_planted_offsets():
    features, rows = tissue(300)
    gaps = fit_tissue(features, rows, ClockSettings(permutations=0, age_trend="linear")).gaps
    train, test = gaps.filter(pl.col("fold") != 2), gaps.filter(fold=2)
    line = sm.OLS(train["gap"].to_numpy(), sm.add_constant(train["age"].to_numpy())).fit()
    np.testing.assert_allclose(
        test["gap_adj"], test["gap"] - line.predict(sm.add_constant(test["age"].to_numpy()))
    )
    assert stats.pearsonr(gaps["gap"], gaps["age"])[0] < -0.3
    assert abs(stats.pearsonr(gaps["gap_adj"], gaps["age"])[0]) < 0.05
    assert stats.pearsonr(gaps["gap_adj"], rows["offset"])[0] > 0.6


def test_drift_equals_a_simulation_of_gain_errors():
    features, rows = tissue()
    fit = fit_tissue(features, rows, ClockSettings(permutations=0))
    gains = np.random.default_rng(0).normal(1, 0.011, (2000, 30))
    predict = fit.clock.model.predict
    shifts = [predict(features.values * gain) - predict(features.values) for gain in gains]
    assert fit.metrics["drift_years"][0] == pytest.approx(np.std(shifts), rel=0.05)


@given(st.lists(st.text(min_size=1), min_size=2, unique=True), st.integers(2, 10), st.integers(0, 99))
def test_a_donors_fold_does_not_depend_on_the_other_donors(donors, n_folds, seed):
    folds = donor_folds(donors, n_folds, seed)
    assert set(folds) <= set(range(n_folds))
    assert list(donor_folds(donors[:0:-1], n_folds, seed)) == list(folds[:0:-1])


def test_a_clock_file_scores_the_same_and_holds_no_donor(tmp_path):
    features, rows = tissue()
    clock = fit_tissue(features, rows, ClockSettings(permutations=0)).clock
    write_clock(clock, path := tmp_path / "lung.clock")
    assert score_features(load_clock(path), features).equals(score_features(clock, features))
    stored = path.read_bytes()
    assert b"donor-" not in stored
    assert b"slide-0" not in stored
    assert not any(np.float64(age).tobytes() in stored or repr(age).encode() in stored for age in rows["age"])

    path.write_bytes(stored.replace(b'format_version\\": 2', b'format_version\\": 9'))
    with pytest.raises(HistoError, match="format 9"):
        load_clock(path)
    path.write_bytes(stored[:-8])
    with pytest.raises(HistoError, match="damaged"):
        load_clock(path)
