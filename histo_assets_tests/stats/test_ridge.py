import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from histo_assets.stats.ridge import ALPHAS, fit_ridge


def problem(n, p, seed, n_targets=1):
    rng = np.random.default_rng(seed)
    features = rng.normal(rng.normal(0, 5, p), rng.uniform(0.1, 3, p), (n, p))
    targets = 50 + features @ rng.normal(size=(p, n_targets)) + rng.normal(0, 6, (n, n_targets))
    return features, targets, rng.normal(size=(5, p))


@given(st.integers(5, 40), st.integers(1, 60), st.floats(0.01, 1e4), st.integers(0, 99))
def test_a_fixed_alpha_equals_scikit_learn_wide_or_tall(n, p, alpha, seed):
    features, targets, new = problem(n, p, seed)
    ours = fit_ridge(features, targets, np.arange(n), np.array([alpha]), "standard")
    theirs = make_pipeline(StandardScaler(), Ridge(alpha)).fit(features, targets[:, 0])
    np.testing.assert_allclose(ours.predict(new)[:, 0], theirs.predict(new), rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("p", [8, 90])
def test_each_target_gets_the_alpha_of_ridgecv(p):
    features, targets, new = problem(60, p, 1, n_targets=6)
    targets[:, 3:] = np.random.default_rng(0).permuted(targets[:, 3:], axis=0)
    ours = fit_ridge(features, targets, np.arange(60), scaling="standard")
    theirs = make_pipeline(StandardScaler(), RidgeCV(ALPHAS, alpha_per_target=True)).fit(features, targets)
    assert len(set(ours.alpha)) > 1
    np.testing.assert_allclose(ours.alpha, theirs[-1].alpha_)
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new))


def test_selection_leaves_whole_donors_out():
    rng = np.random.default_rng(3)
    donors = rng.permutation(np.repeat(np.arange(14), rng.integers(1, 5, 14)))
    own, targets, _ = problem(14, 30, 2)
    features, targets = own[donors] + rng.normal(0, 0.05, (len(donors), 30)), rng.permutation(targets)[donors]
    alphas, y = ALPHAS[::2], targets[:, 0]
    errors = [
        np.square(
            cross_val_predict(Ridge(alpha), scale(features), y, groups=donors, cv=LeaveOneGroupOut()) - y
        ).sum()
        for alpha in alphas
    ]
    grouped = fit_ridge(features, targets, donors, alphas, "standard").alpha[0]
    assert grouped == alphas[np.argmin(errors)]
    assert grouped > fit_ridge(features, targets, np.arange(len(donors)), alphas, "standard").alpha[0]


def test_stable_scaling_does_not_depend_on_units_or_constant_columns():
    features, targets, new = problem(40, 10, 4)
    units = np.logspace(-6, 6, 10)
    plain = fit_ridge(features, targets, np.arange(40)).predict(new)
    rescaled = fit_ridge(np.c_[features * units, np.full(40, 0.1)], targets, np.arange(40))
    np.testing.assert_allclose(rescaled.predict(np.c_[new * units, np.full(5, 7)]), plain)


def test_a_unit_that_barely_fired_in_training_cannot_swing_a_prediction():
    features, targets, new = problem(30, 40, 5)
    sparse = np.zeros((30, 1))
    sparse[targets.argmax()] = 1e-5
    model = fit_ridge(np.c_[features, sparse], targets, np.arange(30))
    shift = model.predict(np.c_[new, np.full(5, 1e-2)]) - model.predict(np.c_[new, np.zeros(5)])
    assert np.abs(shift).max() < 0.01
