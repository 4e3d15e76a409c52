"""Where a clock's training slides lie in feature space, as summaries that hold no one slide."""

from dataclasses import dataclass, replace

import numpy as np

from histo_assets.stats.design import Design
from histo_assets.stats.folds import splits

_MAX_AXES, _DONORS_PER_AXIS = 16, 5
_MARGIN = 1.2
"""Beyond the 99th percentile of held-out training slides."""
_SD_FLOOR = 0.05
"""Of a feature's absolute mean, so that a change of number format does not look like another tissue."""


@dataclass(frozen=True)
class TrainingRange:
    center: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    """Features x leading principal axes."""
    axis_sd: np.ndarray
    limits: np.ndarray
    """Of the distance along the axes, and of the distance from them."""

    def distance(self, features: np.ndarray) -> np.ndarray:
        """As a share of the limit: above 1, a slide is far."""
        return (self._two_distances(features) / self.limits).max(axis=-1)

    def _two_distances(self, features: np.ndarray) -> np.ndarray:
        scaled = (features - self.center) / self.scale
        along = scaled @ self.axes
        off = scaled - along @ self.axes.T
        return np.sqrt(
            np.stack([np.vecdot(offset, offset) for offset in (along / self.axis_sd, off)], axis=-1)
        )


def fit_training_range(image: Design, folds: np.ndarray, n_donors: int) -> TrainingRange:
    """The limits come from held-out donors, since slides lie close to axes that were fitted on them."""
    n_axes = min(_MAX_AXES, n_donors // _DONORS_PER_AXIS, image.width // 2)
    center, _ = image.mean_and_sd()
    floor = (_SD_FLOOR * np.abs(center)).astype(np.float32)

    def summary(rows: Design) -> TrainingRange:
        centred = np.empty((len(rows), rows.width), np.float32)
        for span, block in zip(rows.spans(), rows.blocks(), strict=True):
            centred[span] = block - center
        return _summarise(centred, floor, n_axes)

    held_out = []
    for train, test in splits(folds):
        others = summary(image.subset(train))
        blocks = image.subset(test).blocks()
        held_out += [others._two_distances((block - center).astype(np.float32)) for block in blocks]
    limits = np.maximum(_MARGIN * np.quantile(np.vstack(held_out), 0.99, axis=0), 1e-3)
    return replace(summary(image), center=center, limits=limits)


def _summarise(scaled: np.ndarray, floor: np.ndarray, n_axes: int) -> TrainingRange:
    """Scales its argument in place."""
    center = scaled.mean(axis=0)
    scaled -= center
    scale = np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled)), floor)
    scale[scale == 0] = 1
    scaled /= scale
    # A few rounds of subspace iteration: rough axes do, and a full decomposition would double a fit's time.
    along = np.random.default_rng(0).standard_normal((len(scaled), n_axes), np.float32)
    for _ in range(2):
        along = np.linalg.qr(scaled @ (scaled.T @ along)).Q
    axes, singular_values, _ = np.linalg.svd(scaled.T @ along, full_matrices=False)
    axis_sd = np.maximum(singular_values / np.sqrt(len(scaled)), 1e-3)
    return TrainingRange(center, scale, axes, axis_sd, limits=np.ones(2))
