"""Ridge regression for many targets and penalties from one eigendecomposition."""

from dataclasses import dataclass

import numpy as np

from histo_assets.clocks.settings import Scaling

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
    features: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    alphas: np.ndarray = ALPHAS,
    scaling: Scaling = "stable",
    n_covariates: int = 0,
) -> LinearModel:
    """Fit each column of `targets` with the alpha that has its least leave-one-group-out squared error.

    The last `n_covariates` features are scaled by their plain SD, and take their mean where missing.
    """
    center, scale = fit_scaler(features, scaling, n_covariates)
    design = standardised(features, center, scale)
    intercept = targets.mean(axis=0)
    centred = targets - intercept
    basis, spectrum = _left_spectrum(design)
    projected = basis.T @ centred
    if len(alphas) > 1:
        alpha = alphas[held_out_errors(basis, spectrum, centred, projected, groups, alphas).argmin(axis=0)]
    else:
        alpha = np.repeat(alphas, targets.shape[1])
    weights = design.T @ (basis @ (projected / (spectrum[:, None] + alpha)))
    return LinearModel(center, scale, weights, intercept, alpha)


def fit_scaler(features: np.ndarray, scaling: Scaling, n_covariates: int) -> tuple[np.ndarray, np.ndarray]:
    n_image = features.shape[1] - n_covariates
    image, covariates = features[:, :n_image], np.ma.masked_invalid(features[:, n_image:])
    center = np.concatenate([image.mean(axis=0), np.ma.filled(covariates.mean(axis=0), 0)])
    scale = np.concatenate([image.std(axis=0), np.ma.filled(covariates.std(axis=0), 0)])
    is_constant = scale <= 1e-12 * np.abs(center)
    if scaling == "stable":
        scale[:n_image] = _floored(image, center[:n_image], scale[:n_image])
    return center, np.where(is_constant, np.maximum(1.0, np.abs(center)), scale)


def _floored(image: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """A rectified unit that seldom fires has a tiny mean and SD, until a new slide wakes it.

    Its own values cannot tell how large it may get, so it takes its floor from the other features.
    """
    scale = np.maximum(sd, _SD_FLOOR * np.abs(mean))
    is_sparse = (image.min(axis=0, initial=np.inf) == 0) & (sd >= mean)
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


def _left_spectrum(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left singular vectors and squared singular values, through the smaller of the two Gram matrices."""
    is_wide = design.shape[0] <= design.shape[1]
    spectrum, vectors = np.linalg.eigh(design @ design.T if is_wide else design.T @ design)
    keep = spectrum > spectrum[-1] * 1e-14
    spectrum, vectors = spectrum[keep], vectors[:, keep]
    return (vectors if is_wide else design @ (vectors / np.sqrt(spectrum))), spectrum


def held_out_errors(
    basis: np.ndarray,
    spectrum: np.ndarray,
    centred: np.ndarray,
    projected: np.ndarray,
    groups: np.ndarray,
    alphas: np.ndarray,
) -> np.ndarray:
    """Alphas x targets. A left-out group's errors are (I - H)^-1 r, with its own block of the hat matrix."""
    errors = np.zeros((len(alphas), centred.shape[1]))
    for rows in _groups_by_size(groups):
        n_groups, size = rows.shape
        own_basis, own_targets = basis[rows], centred[rows]
        flat_basis = own_basis.reshape(n_groups * size, len(spectrum))
        for i, alpha in enumerate(alphas):
            kept = spectrum / (spectrum + alpha)
            residuals = own_targets - (flat_basis @ (kept[:, None] * projected)).reshape(own_targets.shape)
            hat = np.einsum("gir,r,gjr->gij", own_basis, kept, own_basis) + 1 / len(centred)
            errors[i] += np.square(np.linalg.inv(np.eye(size) - hat) @ residuals).sum(axis=(0, 1))
    return errors


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """Row numbers as groups x members, one array for each group size."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
