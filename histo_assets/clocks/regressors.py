"""Every regressor but ridge: fitted by its own library, and kept as plain arrays."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPRegressor

from histo_assets.clocks.models import FourierModel, LogLinearModel, Model, Perceptron, Trees
from histo_assets.clocks.settings import ClockSettings, Regressor
from histo_assets.environment import usable_cores
from histo_assets.errors import import_extra
from histo_assets.stats.ridge import LinearModel, fit_scaler, standardised

_N_COSINES = 4096
_L1_PENALTY = 0.1
"""At 1, every weight goes to zero on real embeddings."""
_LEAST_AGE = 0.1
"""The gamma family has no zero."""

_Node = tuple[int, float, int, int, float]
"""Feature, threshold, both children within the tree, and value."""


@dataclass(frozen=True)
class _Training:
    center: np.ndarray
    scale: np.ndarray
    design: np.ndarray
    age: np.ndarray
    donors: np.ndarray
    seed: int

    @property
    def age_sd(self) -> float:
        return float(self.age.std()) or 1.0

    @property
    def standard_age(self) -> np.ndarray:
        return (self.age - self.age.mean()) / self.age_sd

    @property
    def inner_folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(GroupKFold(min(5, len(set(self.donors)))).split(self.design, groups=self.donors))

    @property
    def leaf_size(self) -> int:
        """Slides of three donors or more: a smaller leaf would hold one donor's age."""
        return max(5, 2 * int(np.bincount(self.donors).max()) + 1)

    def in_years(self, weights: np.ndarray, intercept: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.ravel(weights) * self.age_sd, np.ravel(intercept) * self.age_sd + self.age.mean()


def fit_regressor(
    features: np.ndarray, age: np.ndarray, donors: np.ndarray, settings: ClockSettings, n_covariates: int = 0
) -> Model:
    center, scale = fit_scaler(features, settings.scaling, n_covariates)
    training = _Training(center, scale, standardised(features, center, scale), age, donors, settings.seed)
    with warnings.catch_warnings():
        # The limits on iterations are part of each method, and held-out donors judge the outcome.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Got `batch_size`")
        return _FITTERS[settings.regressor](training)


def _linear(data: _Training, estimator: Any) -> Model:
    estimator.fit(data.design, data.standard_age)
    weights, intercept = data.in_years(estimator.coef_, estimator.intercept_)
    return LinearModel(data.center, data.scale, weights[:, None], intercept, alpha=np.array([np.nan]))


def _log_linear(data: _Training, power: float) -> Model:
    estimator = linear_model.TweedieRegressor(power=power, alpha=0.1, link="log", max_iter=1000)
    estimator.fit(data.design, np.maximum(data.age, _LEAST_AGE))
    return LogLinearModel(data.center, data.scale, estimator.coef_, np.ravel(estimator.intercept_))


def _radial_svr(data: _Training) -> Model:
    sampler = RBFSampler(gamma="scale", n_components=_N_COSINES, random_state=data.seed)
    cosines = sampler.fit_transform(data.design.astype(np.float32)).astype(np.float64)
    estimator = svm.SVR(kernel="precomputed", C=1, epsilon=0.1).fit(cosines @ cosines.T, data.standard_age)
    weights = estimator.dual_coef_ @ cosines[estimator.support_] * np.sqrt(2 / _N_COSINES)
    waves = sampler.random_weights_, sampler.random_offset_
    return FourierModel(data.center, data.scale, *waves, *data.in_years(weights, estimator.intercept_))


def _random_forest(data: _Training) -> Model:
    forest = RandomForestRegressor(
        250,
        min_samples_leaf=data.leaf_size,
        max_features=1 / 3,
        random_state=data.seed,
        n_jobs=usable_cores(),
    ).fit(data.design, data.age)
    trees = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        values = tree.value.ravel() / len(forest.estimators_)
        nodes = zip(
            tree.feature, tree.threshold, tree.children_left, tree.children_right, values, strict=True
        )
        trees.append([node if node[2] >= 0 else _leaf(at, node[4]) for at, node in enumerate(nodes)])
    return _trees(data, trees)


def _lightgbm(data: _Training) -> Model:
    lightgbm = import_extra("lightgbm", "lightgbm")
    parameters = {
        "learning_rate": 0.02,
        "num_leaves": 15,
        "max_depth": 5,
        "min_data_in_leaf": max(20, data.leaf_size),
        "feature_fraction": 0.5,
        "bagging_fraction": 0.7,
        "bagging_freq": 5,
        "lambda_l1": 0.1,
        "lambda_l2": 1,
        "seed": data.seed,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        # Its threads spin while they wait, which is ruinous on a busy machine.
        "num_threads": 1,
        "verbosity": -1,
    }
    booster = lightgbm.train(parameters, lightgbm.Dataset(data.design.astype(np.float32), data.age), 1000)
    return _trees(data, [_flat(tree["tree_structure"], 0) for tree in booster.dump_model()["tree_info"]])


def _flat(node: dict, at: int) -> list[_Node]:
    if "leaf_value" in node:
        return [_leaf(at, node["leaf_value"])]
    left = _flat(node["left_child"], at + 1)
    right = _flat(node["right_child"], at + 1 + len(left))
    return [(node["split_feature"], node["threshold"], at + 1, at + 1 + len(left), 0.0), *left, *right]


def _leaf(at: int, value: float) -> _Node:
    return 0, 0.0, at, at, value


def _trees(data: _Training, trees: list[list[_Node]]) -> Model:
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, value = np.concatenate(trees).T
    children = np.column_stack([left, right]).astype(int) + np.repeat(roots, sizes)[:, None]
    return Trees(data.center, data.scale, roots, feature.astype(int), threshold, children, value)


def _mlp(data: _Training, **options: Any) -> Model:
    network = MLPRegressor(random_state=data.seed, **options)
    network.fit(data.design.astype(np.float32), data.standard_age.astype(np.float32))
    return _perceptron(data, list(zip(network.coefs_, network.intercepts_, strict=True)), data.age_sd)


def _l2_mlp(data: _Training) -> Model:
    # Early stopping needs two slides to judge by.
    held_back = max(0.1, 1.5 / len(data.age))
    stopping = {"early_stopping": held_back < 0.5, "validation_fraction": held_back, "n_iter_no_change": 20}
    return _mlp(data, hidden_layer_sizes=(256, 128, 64), alpha=0.01, batch_size=32, **stopping)


def _l1_mlp(data: _Training) -> Model:
    """Full batch, on the error in squared years."""
    import torch
    from torch import nn

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(data.seed)
        layers = [nn.Linear(data.design.shape[1], 256), nn.Linear(256, 128), nn.Linear(128, 1)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    design, age = (torch.tensor(a, dtype=torch.float32) for a in (data.design, data.age - data.age.mean()))
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, fused=True)
    losses: list[float] = []
    while len(losses) < 1000 and (not losses or len(losses) - np.argmin(losses) <= 20):
        optimiser.zero_grad()
        loss = (network(design)[:, 0] - age).square().mean() + _L1_PENALTY * sum(
            p.abs().sum() for p in network.parameters()
        )
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return _perceptron(data, [(x.weight.detach().numpy().T, x.bias.detach().numpy()) for x in layers], 1.0)


def _perceptron(data: _Training, layers: list[tuple[np.ndarray, np.ndarray]], years_per_unit: float) -> Model:
    matrices = [np.vstack(layer).astype(np.float64) for layer in layers]
    matrices[-1] *= years_per_unit
    matrices[-1][-1] += data.age.mean()
    widths = np.array([data.design.shape[1], *(matrix.shape[1] for matrix in matrices)])
    return Perceptron(
        data.center, data.scale, widths, np.concatenate([matrix.ravel() for matrix in matrices])
    )


_FITTERS: dict[Regressor, Callable[[_Training], Model]] = {
    "ols": lambda data: _linear(data, linear_model.LinearRegression()),
    "lasso": lambda data: _linear(
        data, linear_model.LassoCV(alphas=np.logspace(-2, 3, 20), cv=data.inner_folds)
    ),
    "elastic_net": lambda data: _linear(
        data,
        linear_model.ElasticNetCV(
            l1_ratio=[0.1, 0.5, 0.7, 0.9, 0.95, 0.99], eps=0.01, tol=1e-3, cv=data.inner_folds
        ),
    ),
    "bayesian_ridge": lambda data: _linear(data, linear_model.BayesianRidge(tol=1e-4)),
    "huber": lambda data: _linear(data, linear_model.HuberRegressor(epsilon=1.35, alpha=0.01)),
    "quantile": lambda data: _linear(data, linear_model.QuantileRegressor(alpha=0.01, solver="highs-ipm")),
    "gamma": lambda data: _log_linear(data, power=2),
    "tweedie": lambda data: _log_linear(data, power=1.5),
    "svr": _radial_svr,
    "linear_svr": lambda data: _linear(
        data, svm.LinearSVR(C=1, epsilon=0.1, max_iter=5000, random_state=data.seed)
    ),
    "random_forest": _random_forest,
    "lightgbm": _lightgbm,
    "mlp": _mlp,
    "l2_mlp": _l2_mlp,
    "l1_mlp": _l1_mlp,
}
