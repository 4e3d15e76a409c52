"""Fitted models as plain arrays. Applying one needs NumPy alone."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from histo_assets.stats.ridge import LinearModel, standardised


@dataclass(frozen=True)
class _Scaled:
    center: np.ndarray
    scale: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Slides x 1."""
        return self._apply(standardised(features, self.center, self.scale)).reshape(-1, 1)

    def _apply(self, design: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class LogLinearModel(_Scaled):
    weights: np.ndarray
    intercept: np.ndarray

    def _apply(self, design: np.ndarray) -> np.ndarray:
        # The bound keeps an absurd slide's age finite, so that it is marked as far and not lost.
        return np.exp(np.minimum(design @ self.weights + self.intercept, 20))


@dataclass(frozen=True)
class FourierModel(_Scaled):
    """A radial kernel as random cosines. Support vectors would be donors' own features."""

    frequencies: np.ndarray
    phases: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def _apply(self, design: np.ndarray) -> np.ndarray:
        angles = design.astype(self.frequencies.dtype) @ self.frequencies + self.phases
        return np.cos(angles) @ self.weights + self.intercept


@dataclass(frozen=True)
class Perceptron(_Scaled):
    widths: np.ndarray
    """Of every layer, from the input to the one output."""
    parameters: np.ndarray
    """Each layer's (inputs + 1) x outputs matrix in turn, flat. Its last row is the bias."""

    def _apply(self, design: np.ndarray) -> np.ndarray:
        start, signal = 0, design
        for n_in, n_out in pairwise(self.widths):
            layer = self.parameters[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            signal = (np.maximum(signal, 0) if start else signal) @ layer[:-1] + layer[-1]
            start += layer.size
        return signal


@dataclass(frozen=True)
class Trees(_Scaled):
    """The sum of each tree's leaf. Nodes of all trees share the arrays, and a child follows its parent."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    """Nodes x 2: where to go at or below the threshold, and above it. A leaf names itself."""
    value: np.ndarray

    def _apply(self, design: np.ndarray) -> np.ndarray:
        # The trees were grown on single precision.
        design = design.astype(np.float32)
        nodes = np.tile(self.roots, (len(design), 1))
        while True:
            is_above = np.take_along_axis(design, self.feature[nodes], axis=1) > self.threshold[nodes]
            following = self.children[nodes, is_above.astype(int)]
            if (following <= nodes).all():
                return self.value[nodes].sum(axis=1)
            nodes = np.maximum(nodes, following)


Model = LinearModel | LogLinearModel | FourierModel | Perceptron | Trees

MODEL_KINDS: dict[str, type[Model]] = {
    "linear": LinearModel,
    "log_linear": LogLinearModel,
    "fourier": FourierModel,
    "perceptron": Perceptron,
    "trees": Trees,
}
