"""Ridge regression for many targets and penalties from one eigendecomposition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from histo_assets.stats.design import BLOCK_CELLS, Design
from histo_assets.stats.linear_algebra import residuals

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
    scaled = partial(standardised, center=center, scale=scale)
    if len(design) > design.width:
        spectrum = _tall_spectrum(design, scaled, centred)
    else:
        matrix = np.empty((len(design), design.width))
        for span, block in zip(design.spans(), design.blocks(), strict=True):
            matrix[span] = scaled(block)
        spectrum = _wide_spectrum(matrix @ matrix.T, centred, lambda dual: matrix.T @ dual)
    weights, alpha = _solve(spectrum, centred, groups, alphas)
    return LinearModel(center, scale, weights, intercept, alpha)


def dual_ridge(
    design: np.ndarray, targets: np.ndarray, unpenalised: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in the solution, and each target's alpha. A row is a donor.

    `unpenalised` is an orthonormal basis, with the intercept in it, that `design` is free of already.
    """
    # The product may be float32 for speed. Projecting again clears its rounding from the removed directions.
    gram = residuals(residuals((design @ design.T).astype(np.float64), unpenalised).T, unpenalised)
    rest = residuals(targets, unpenalised)
    spectrum = _wide_spectrum(gram, rest, lambda dual: dual, rounding=np.finfo(design.dtype).eps)
    # Without their leverage a left-out donor follows from the others, and the least alpha seems best.
    return _solve(spectrum, rest, np.arange(len(design)), alphas, np.square(unpenalised).sum(axis=1))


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


def _wide_spectrum(
    gram: np.ndarray, centred: np.ndarray, from_dual: _Transform, rounding: float = 0
) -> _Spectrum:
    values, basis = _eigenpairs(gram, rounding)
    return _Spectrum(values, basis.__getitem__, basis.T @ centred, lambda dual: from_dual(basis @ dual))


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


def _eigenpairs(gram: np.ndarray, rounding: float = 0) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram)
    keep = values > values[-1] * max(rounding, 1e-14)
    return values[keep], vectors[:, keep]


def _solve(
    spectrum: _Spectrum,
    centred: np.ndarray,
    groups: np.ndarray,
    alphas: np.ndarray,
    leverage: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and alphas. A left-out group's errors are (I - H)^-1 r, with its own block of the hat matrix.

    `leverage` is that of the unpenalised terms, where these are more than an intercept and groups are rows.
    """
    values, errors = spectrum.values, np.zeros((len(alphas), centred.shape[1]))
    most_rows = BLOCK_CELLS // max(len(values), centred.shape[1])
    for rows in _groups_by_size(groups, most_rows) if len(alphas) > 1 else ():
        flat_basis, targets = spectrum.basis_of(rows.ravel()), centred[rows]
        basis = flat_basis.reshape(*rows.shape, len(values))
        unpenalised = 1 / len(centred) if leverage is None else np.minimum(leverage[rows, None], 1 - 1e-9)
        for at, alpha in enumerate(alphas):
            kept = values / (values + alpha)
            misfit = targets - (flat_basis @ (kept[:, None] * spectrum.projected)).reshape(targets.shape)
            hat = np.einsum("gir,r,gjr->gij", basis, kept, basis) + unpenalised
            errors[at] += np.square(np.linalg.inv(np.eye(rows.shape[1]) - hat) @ misfit).sum(axis=(0, 1))
    best = alphas[errors.argmin(axis=0)]
    return spectrum.to_weights(spectrum.projected / (values[:, None] + best)), best


def _groups_by_size(groups: np.ndarray, most_rows: int) -> Iterator[np.ndarray]:
    """Row numbers as groups x members. The groups of one array are of one size."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        rows, step = order[starts[sizes == size, None] + np.arange(size)], max(1, most_rows // size)
        yield from (rows[start : start + step] for start in range(0, len(rows), step))
