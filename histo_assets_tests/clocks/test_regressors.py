import subprocess
import sys

import lightgbm
import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import HuberRegressor, TweedieRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from histo_assets.clocks.clock import load_clock, write_clock
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.regressors import fit_regressor
from histo_assets.clocks.scoring import score_features
from histo_assets.clocks.settings import REGRESSORS, ClockSettings
from histo_assets.stats.ridge import standardised
from histo_assets_tests.clocks.made_up import made_up

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("regressor", REGRESSORS)
def test_each_regressor_makes_a_clock_whose_file_holds_no_donor(regressor, tmp_path):
    data = made_up(160)
    clock = fit_tissue(data, data.obs, ClockSettings(regressor=regressor, folds=2, permutations=0)).clock
    assert clock.card.metrics["mae_years"] < 0.5 * clock.card.metrics["baseline_mae_years"]
    write_clock(clock, tmp_path / "a.clock")
    loaded = load_clock(tmp_path / "a.clock")
    scores = score_features(loaded, data)
    assert scores.equals(score_features(clock, data))
    assert score_features(loaded, data.take(data.slide_ids[7:8])).equals(scores[7])
    stored = np.concatenate([array.ravel() for array in load_file(tmp_path / "a.clock").values()])
    scaled = standardised(data.values, clock.model.center, clock.model.scale)
    age = data.obs["age"].to_numpy()
    assert not np.isin(np.concatenate([age, age / 250, data.values.ravel(), scaled.ravel()]), stored).any()


@pytest.mark.parametrize(
    ("regressor", "owner", "method"),
    [
        ("huber", HuberRegressor, "fit"),
        ("tweedie", TweedieRegressor, "fit"),
        ("random_forest", RandomForestRegressor, "fit"),
        ("l2_mlp", MLPRegressor, "fit"),
        ("lightgbm", lightgbm, "train"),
    ],
)
def test_stored_arrays_predict_as_the_library_does(regressor, owner, method, monkeypatch):
    fitted, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args: fitted.append(original(*args)) or fitted[-1])
    data, new = made_up(), made_up(seed=1).values
    age = data.obs["age"].to_numpy()
    model = fit_regressor(data.values, age, np.arange(100), ClockSettings(regressor=regressor))
    expected = fitted[-1].predict(standardised(new, model.center, model.scale).astype(np.float32))
    if regressor in ("huber", "l2_mlp"):
        expected = expected * age.std() + age.mean()
    assert model.predict(new)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_random_cosines_stay_close_to_the_exact_radial_kernel():
    data, new = made_up(), made_up(seed=1).values
    age = data.obs["age"].to_numpy()
    model = fit_regressor(data.values, age, np.arange(100), ClockSettings(regressor="svr"))
    exact = SVR().fit(standardised(data.values, model.center, model.scale), (age - age.mean()) / age.std())
    expected = exact.predict(standardised(new, model.center, model.scale)) * age.std() + age.mean()
    assert np.abs(model.predict(new)[:, 0] - expected).mean() < 0.5


def test_one_tissue_can_have_another_regressor():
    data, settings = made_up(), ClockSettings(tissue_regressors={"lung": "ols", "Liver": "huber"})
    metrics = fit_tissue(data, data.obs, settings).metrics
    assert metrics.select("regressor", "permutation_p").row(0) == ("ols", None)


def test_scoring_features_imports_no_learning_library(tmp_path):
    data = made_up()
    write_clock(fit_tissue(data, data.obs, ClockSettings(regressor="svr")).clock, tmp_path / "a.clock")
    pl.DataFrame(data.values, schema=data.names).with_columns(data.obs["slide_id"]).write_csv(
        tmp_path / "f.csv"
    )
    data.obs.write_csv(tmp_path / "m.csv")
    code = (
        "import sys; from histo_assets.cli.main import app\n"
        "app('score f.csv --clock a.clock --metadata m.csv --recalibrate --out s.csv'.split(), "
        "standalone_mode=False)\n"
        "assert not {'torch', 'sklearn', 'statsmodels', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert pl.read_csv(tmp_path / "s.csv")["recalibration"].to_list() == ["cross_validated"] * 100
