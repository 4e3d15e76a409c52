"""Random samples of a slide's tiles that are spread over it, and the error of their mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from histo_assets.slides.tiles import Tiles

CONFIDENCE = 0.95

_FIRST_ROUND = 96
"""Fewer tiles too often miss a small, unusual region, and so understate the error."""
_LEAST_ROUND = 32

Measure = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Given positions in `Tiles`, returns those that could be read, and their values as tiles x quantities."""


def subset(tiles: Tiles, indices: np.ndarray) -> Tiles:
    return replace(tiles, cells=tiles.cells[indices])


def capped(tiles: Tiles, max_tiles: int | None, seed: int) -> Tiles:
    if max_tiles is None or len(tiles) <= max_tiles:
        return tiles
    return subset(tiles, np.sort(spread_order(tiles.cells, seed)[:max_tiles]))


def spread_order(cells: np.ndarray, seed: int) -> np.ndarray:
    """A random order whose every beginning is spread evenly, and which favours no tile.

    A curve through the tiles is halved again and again, and each half without a tile yet gets a random one.
    """
    rng, n = np.random.default_rng(seed), len(cells)
    by_draw = rng.permutation(n)
    place = (np.argsort(_along_curve(cells))[by_draw] + rng.integers(n)) % n
    order, n_parts = np.zeros(1, int), 1
    while len(order) < n:
        n_parts *= 2
        part = place * n_parts // n
        first_drawn = np.full(n_parts, n)
        np.minimum.at(first_drawn, part, np.arange(n))
        other_halves = first_drawn[part[order] ^ 1]
        order = np.concatenate([order, other_halves[other_halves < n]])
    return by_draw[order]


def sampling_error(cells: np.ndarray, values: np.ndarray, n_tiles: int) -> np.ndarray:
    """How far a spread sample's mean may be from that of all `n_tiles`, at 95% confidence.

    Spreading cancels the differences between regions, so only those between neighbours count.
    """
    from scipy.special import stdtrit

    n = len(values)
    if n >= n_tiles:
        return np.zeros(values.shape[1:])
    variance = np.square(np.diff(values[_along_curve(cells)], axis=0)).mean(axis=0) / 2
    # Successive differences share their terms, which leaves two thirds of the degrees of freedom.
    return stdtrit(2 * (n - 1) / 3, (1 + CONFIDENCE) / 2) * np.sqrt(variance * (1 / n - 1 / n_tiles))


def sample_until(cells: np.ndarray, measure: Measure, tolerance: float, seed: int) -> int:
    """Measure tiles in rounds until every quantity's error is within the tolerance. Returns the count."""
    order, tried, wanted = spread_order(cells, seed), 0, _FIRST_ROUND
    rounds = []
    while True:
        rounds.append(measure(np.sort(order[tried:wanted])))
        if (tried := wanted) >= len(cells):
            return len(cells)
        indices, values = map(np.concatenate, zip(*rounds, strict=True))
        error = sampling_error(cells[indices], values, len(cells)).max()
        if error <= tolerance:
            return tried
        needed = 1 / ((tolerance / error) ** 2 * (1 / tried - 1 / len(cells)) + 1 / len(cells))
        # Overshoot a little: many small rounds would each be a chance to stop on a lucky estimate.
        wanted = int(np.clip(1.1 * needed, tried + _LEAST_ROUND, 2 * tried))


def _along_curve(cells: np.ndarray) -> np.ndarray:
    """The order of a Z-shaped curve, on which neighbours are mostly neighbours on the slide."""
    bits = np.arange(20)
    x, y = (((cells[:, axis, None] >> bits & 1) << 2 * bits).sum(axis=1) for axis in (0, 1))
    return np.argsort(x + 2 * y)
