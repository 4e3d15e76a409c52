import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histo_assets.slides.sampling import capped, sample_until, sampling_error, spread_order
from histo_assets.slides.tiles import Tiles

CELLS = np.argwhere(np.hypot(*np.mgrid[-40:40, -40:40]) < 40)


@given(st.sets(st.tuples(st.integers(0, 5000), st.integers(0, 5000)), min_size=1), st.integers(0, 99))
def test_the_order_has_every_tile_once(cells, seed):
    assert sorted(spread_order(np.array(sorted(cells)), seed)) == list(range(len(cells)))


def test_no_tile_is_favoured():
    picks = np.bincount(np.concatenate([spread_order(CELLS[:11], seed)[:5] for seed in range(2000)]))
    assert picks / 2000 == pytest.approx(5 / 11, abs=0.04)


def test_a_sample_is_spread_better_than_a_plain_random_one():
    centres = [CELLS[spread_order(CELLS, seed)[:100]].mean(axis=0) for seed in range(50)]
    assert (np.std(centres, axis=0) < 0.4 * CELLS.std(axis=0) / np.sqrt(100)).all()


def test_a_cap_is_seeded_and_leaves_a_small_slide_whole():
    tiles = Tiles(CELLS, np.array([224.0, 224.0]))
    first, again, other = (capped(tiles, 50, seed).cells for seed in (0, 0, 1))
    assert len(np.unique(first, axis=0)) == 50
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert len(capped(tiles, 10**6, 0)) == len(capped(tiles, None, 0)) == len(CELLS)


def sample(ages, tolerance, seed):
    taken = []

    def measure(indices):
        taken.extend(indices)
        return indices, ages[indices, None]

    assert sample_until(CELLS, measure, tolerance, seed) == len(set(taken)) == len(taken)
    return np.array(taken)


@pytest.mark.parametrize("kind", ["noise", "gradient", "skewed"])
def test_sampling_stops_early_and_within_the_tolerance(kind):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 8, len(CELLS))
    ages = {"noise": noise, "gradient": noise + CELLS[:, 0], "skewed": rng.exponential(9, len(CELLS))}[kind]
    samples = [sample(ages, 1, seed) for seed in range(300)]
    assert np.mean([abs(ages[taken].mean() - ages.mean()) <= 1 for taken in samples]) >= 0.93
    assert np.mean([len(taken) for taken in samples]) < 500
    assert all(sampling_error(CELLS[taken], ages[taken], len(CELLS)) <= 1 for taken in samples)


def test_a_tolerance_out_of_reach_takes_every_tile():
    ages = np.random.default_rng(0).normal(0, 8, len(CELLS))
    assert len(sample(ages, 1e-6, 0)) == len(CELLS)
    assert sampling_error(CELLS, ages, len(CELLS)) == 0
