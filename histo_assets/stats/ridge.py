"""Ridge regression for many targets and penalties from one eigendecomposition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from histo_assets.stats.design import BLOCK_CELLS, Design

Scaling = Literal["stable", "standard"]

ALPHAS = np.logspace(-2, 6, 20)

GAIN_ERROR = 0.011
"""The relative error that bf16 arithmetic leaves in a ConvNeXt slide vector."""

_SD_FLOOR = 0.2
"""Of a feature's absolute mean. Errors of arithmetic and scanner grow with a feature's size, not with its
spread, so dividing a near-constant feature by its tiny SD would turn them into years."""


@dataclass(frozen=True)
class LinearModel:
    """The last axis of `weights`, `intercept` and `alpha` runs over targets."""

    center: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    alpha: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        return standardised(features, self.center, self.scale) @ self.weights + self.intercept


def alpha_grid(n_slides: int, scaling: Scaling) -> np.ndarray:
    """Under stable scaling, no penalty is below the one that training on such errors would amount to.

    Otherwise a clock can lean on the difference between two nearly equal features.
    """
    return ALPHAS + (n_slides * (GAIN_ERROR / _SD_FLOOR) ** 2 if scaling == "stable" else 0)


def fit_ridge(
    features: Design | np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    alphas: np.ndarray = ALPHAS,
    scaling: Scaling = "stable",
    n_covariates: int = 0,
) -> LinearModel:
    """Fit each column of `targets` with the alpha that has its least leave-one-group-out squared error.

    The last `n_covariates` features are scaled by their plain SD, and take their mean where missing.
    """
    design = Design.of(features)
    center, scale = fit_scaler(design, scaling, n_covariates)
    intercept = targets.mean(axis=0)
    centred = targets - intercept
    decompose = _wide_spectrum if len(design) <= design.width else _tall_spectrum
    found = decompose(design, lambda block: standardised(block, center, scale), centred)
    if len(alphas) > 1:
        errors = held_out_errors(found.basis_of, found.values, centred, found.projected, groups, alphas)
        alpha = alphas[errors.argmin(axis=0)]
    else:
        alpha = np.repeat(alphas, targets.shape[1])
    weights = found.to_weights(found.projected / (found.values[:, None] + alpha))
    return LinearModel(center, scale, weights, intercept, alpha)


def fit_scaler(
    features: Design | np.ndarray, scaling: Scaling, n_covariates: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    design = Design.of(features)
    n_image = design.width - n_covariates
    center, scale = design.mean_and_sd()
    if n_covariates:
        covariates = np.ma.masked_invalid(np.vstack([block[:, n_image:].copy() for block in design.blocks()]))
        center[n_image:] = np.ma.filled(covariates.mean(axis=0), 0)
        scale[n_image:] = np.ma.filled(covariates.std(axis=0), 0)
    is_constant = scale <= 1e-12 * np.abs(center)
    if scaling == "stable":
        least = np.min([block[:, :n_image].min(axis=0) for block in design.blocks()], axis=0)
        scale[:n_image] = _floored(least, center[:n_image], scale[:n_image])
    return center, np.where(is_constant, np.maximum(1.0, np.abs(center)), scale)


def _floored(least: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """A rectified unit that seldom fires has a tiny mean and SD, until a new slide wakes it.

    Its own values cannot tell how large it may get, so it takes its floor from the other features.
    """
    scale = np.maximum(sd, _SD_FLOOR * np.abs(mean))
    is_sparse = (least == 0) & (sd >= mean)
    if is_sparse.any():
        usual = scale.mean() if is_sparse.all() else np.median(scale[~is_sparse])
        scale[is_sparse] = np.maximum(scale[is_sparse], usual / 2)
    return scale


def standardised(features: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A missing covariate takes the training mean."""
    scaled = features - center
    scaled /= scale
    scaled[np.isnan(scaled)] = 0
    return scaled


_Transform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Spectrum:
    """A singular value decomposition of the scaled design, through the smaller of its two Gram matrices."""

    values: np.ndarray
    """The squared singular values."""
    basis_of: _Transform
    """These rows of the left singular vectors."""
    projected: np.ndarray
    """The targets on the left singular vectors."""
    to_weights: _Transform
    """From weights on the left singular vectors to weights on the features."""


def _wide_spectrum(design: Design, scaled: _Transform, centred: np.ndarray) -> _Spectrum:
    matrix = np.empty((len(design), design.width))
    for span, block in zip(design.spans(), design.blocks(), strict=True):
        matrix[span] = scaled(block)
    values, basis = _eigenpairs(matrix @ matrix.T)
    return _Spectrum(values, basis.__getitem__, basis.T @ centred, lambda dual: matrix.T @ (basis @ dual))


def _tall_spectrum(design: Design, scaled: _Transform, centred: np.ndarray) -> _Spectrum:
    """The left singular vectors are as large as the design, so their rows are made as they are needed."""
    gram, moments = np.zeros((design.width, design.width)), np.zeros((design.width, centred.shape[1]))
    for span, block in zip(design.spans(), map(scaled, design.blocks()), strict=True):
        gram += block.T @ block
        moments += block.T @ centred[span]
    values, to_basis = _eigenpairs(gram)
    to_basis /= np.sqrt(values)
    return _Spectrum(
        values,
        lambda rows: scaled(design.subset(rows).dense()) @ to_basis,
        to_basis.T @ moments,
        lambda dual: to_basis @ (values[:, None] * dual),
    )


def _eigenpairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram)
    keep = values > values[-1] * 1e-14
    return values[keep], vectors[:, keep]


def held_out_errors(
    basis_of: _Transform,
    spectrum: np.ndarray,
    centred: np.ndarray,
    projected: np.ndarray,
    groups: np.ndarray,
    alphas: np.ndarray,
) -> np.ndarray:
    """Alphas x targets. A left-out group's errors are (I - H)^-1 r, with its own block of the hat matrix."""
    errors = np.zeros((len(alphas), centred.shape[1]))
    for rows in _groups_by_size(groups, BLOCK_CELLS // max(len(spectrum), centred.shape[1])):
        n_groups, size = rows.shape
        flat_basis, own_targets = basis_of(rows.ravel()), centred[rows]
        own_basis = flat_basis.reshape(n_groups, size, len(spectrum))
        for i, alpha in enumerate(alphas):
            kept = spectrum / (spectrum + alpha)
            residuals = own_targets - (flat_basis @ (kept[:, None] * projected)).reshape(own_targets.shape)
            hat = np.einsum("gir,r,gjr->gij", own_basis, kept, own_basis) + 1 / len(centred)
            errors[i] += np.square(np.linalg.inv(np.eye(size) - hat) @ residuals).sum(axis=(0, 1))
    return errors


def _groups_by_size(groups: np.ndarray, most_rows: int) -> Iterator[np.ndarray]:
    """Row numbers as groups x members. The groups of one array are of one size."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        rows, step = order[starts[sizes == size, None] + np.arange(size)], max(1, most_rows // size)
        yield from (rows[start : start + step] for start in range(0, len(rows), step))
