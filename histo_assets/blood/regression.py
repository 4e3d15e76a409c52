"""Ridge regression on expression. The gene filter, age removal and scaling are learnt from its donors."""

from dataclasses import dataclass

import numpy as np

from histo_assets.blood.settings import FitSettings
from histo_assets.errors import HistoError
from histo_assets.stats.linear_algebra import orthonormal_basis
from histo_assets.stats.ridge import dual_ridge

ALPHAS = np.logspace(-1, 7, 20)
_MIN_SD = 1e-4
"""Below this, a gene's spread is float32 rounding."""


@dataclass(frozen=True)
class Transform:
    center: np.ndarray
    age_slope: np.ndarray
    scale: np.ndarray
    """Infinite for a gene that is not used."""
    mean_age: np.ndarray

    def apply(self, expression: np.ndarray, age: np.ndarray) -> np.ndarray:
        """An age that is NaN counts as the training mean, so nothing is removed."""
        scaled = expression - self.center
        scaled -= np.outer(np.nan_to_num(age - self.mean_age).astype(np.float32), self.age_slope)
        scaled /= self.scale
        return scaled


@dataclass(frozen=True)
class Regression:
    """In dual form: with more genes than donors, hundreds of shuffled targets then cost little."""

    transform: Transform
    design: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray
    alpha: np.ndarray

    def predict(self, expression: np.ndarray, age: np.ndarray) -> np.ndarray:
        return self.transform.apply(expression, age) @ self.design.T @ self.dual + self.intercept


def regress(
    expression: np.ndarray, age: np.ndarray, targets: np.ndarray, settings: FitSettings
) -> Regression:
    """A row for each donor. Each column of `targets` gets the alpha with its least leave-one-out error."""
    mean_age = age.mean(keepdims=True)
    spread = (age - mean_age if settings.remove_age and np.ptp(age) else 0 * age)[:, None]
    transform, design = _learn_transform(expression, spread, mean_age, settings.min_expression)
    removed = orthonormal_basis(np.column_stack([np.ones(len(age)), spread]))
    alphas = ALPHAS if settings.alpha is None else np.array([settings.alpha])
    dual, alpha = dual_ridge(design, targets, removed, alphas)
    return Regression(transform, design, dual, targets.mean(axis=0), alpha)


def _learn_transform(
    expression: np.ndarray, spread: np.ndarray, mean_age: np.ndarray, min_expression: float
) -> tuple[Transform, np.ndarray]:
    center = expression.mean(axis=0, dtype=np.float64).astype(np.float32)
    design = expression - center
    spread = spread.astype(np.float32)
    age_slope = spread[:, 0] @ design / (np.square(spread).sum() or 1)
    design -= spread * age_slope
    sd = np.sqrt(np.einsum("ij,ij->j", design, design) / len(design))
    is_used = (center > min_expression) & (sd > _MIN_SD)
    if not is_used.any():
        raise HistoError(f"no gene varies between donors and has a mean ln(1 + CPM) above {min_expression}")
    scale = np.where(is_used, sd, np.float32(np.inf))
    design /= scale
    return Transform(center, age_slope, scale, mean_age), design
