"""Find slides whose features are equal or nearly so: copies, exports of one scan, and most rescans."""

import numpy as np

from histo_assets.stats.design import BLOCK_CELLS, Design
from histo_assets.stats.ridge import fit_scaler, standardised

_SKETCH_WIDTH = 96
"""Distances in a random projection of this width are right to about 7%."""
_SHARE_BY_DIMENSIONS = {2: 0.0, 3: 0.03, 4: 0.13, 5: 0.24, 7: 0.4}
"""Set below the closest unrelated slides in real embeddings, real nuclear statistics and Gaussian clouds."""
_EQUAL = 1e-5
"""In scaled units. Above the rounding of the distances."""
_PROBES = 256


def near_equal_sets(features: Design, tissues: np.ndarray) -> np.ndarray:
    """A number for each slide, which near-equal slides share. They need not be of one tissue."""
    points = _sketch(features)
    radii = np.empty(len(points))
    for tissue in np.unique(tissues):
        radii[tissues == tissue] = _radius(points[tissues == tissue])
    sets, norms = np.arange(len(points)), np.vecdot(points, points)
    # One product then gives half of each squared radius less the squared distance.
    left = np.column_stack([points, (np.square(radii) - norms) / 2, np.ones(len(points))])
    right = np.column_stack([points, np.ones(len(points)), -norms / 2])
    side = int(np.sqrt(BLOCK_CELLS)) // 2
    for top in range(0, len(points), side):
        for start in range(top, len(points), side):
            is_near = left[top : top + side] @ right[start : start + side].T >= 0
            if is_near.any():
                first, second = np.nonzero(is_near)
                sets = _merged(sets, first + top, second + start)
    return sets


def joined_donors(donors: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each slide, the lowest donor number that a chain of shared slides leads to."""
    _, firsts, own_set = np.unique(sets, return_index=True, return_inverse=True)
    return _merged(np.arange(donors.max() + 1), donors, donors[firsts[own_set]])[donors]


def _merged(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give each pair of items one label: the lowest of all that are connected."""
    if not (differ := labels[first] != labels[second]).any():
        return labels
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = np.ones(differ.sum()), (labels[first[differ]], labels[second[differ]])
    components = connected_components(coo_array(edges, shape=(len(labels),) * 2), directed=False)[1]
    return np.unique(components, return_index=True)[1][components[labels]]


def _sketch(features: Design) -> np.ndarray:
    """Scaled as a clock scales them, so that rounding in a near-constant feature does not part two copies."""
    center, scale = fit_scaler(features, "stable")
    blocks = (standardised(block, center, scale) for block in features.blocks())
    if features.width <= _SKETCH_WIDTH:
        return np.vstack(list(blocks))
    axes = np.random.default_rng(0).standard_normal((features.width, _SKETCH_WIDTH))
    return np.vstack([block @ axes for block in blocks]) / np.sqrt(features.width)


def _radius(points: np.ndarray) -> float:
    """A share of the usual distance to a slide's neighbours, the smaller the fewer ways slides vary in.

    Along a line, strangers come arbitrarily close. The count of neighbours grows as the distance to the
    power of the number of dimensions. The very nearest are passed over, since every slide may have copies.
    """
    near = min(max(8, len(points) // 50), len(points) // 4)
    far = min(4 * near, 2 * len(points) // 3)
    if near < 2:
        return _EQUAL
    probes, norms = points[:: -(-len(points) // _PROBES)], np.vecdot(points, points)
    squares = [
        np.partition(norms - 2 * points @ point, (near, far))[[near, far]] + point @ point for point in probes
    ]
    inner, outer = np.sqrt(np.maximum(np.median(squares, axis=0), _EQUAL**2))
    dimensions = np.log(far / near) / max(np.log(outer / inner), 1e-9)
    share = np.interp(dimensions, list(_SHARE_BY_DIMENSIONS), list(_SHARE_BY_DIMENSIONS.values()))
    return max(inner * share, _EQUAL)
