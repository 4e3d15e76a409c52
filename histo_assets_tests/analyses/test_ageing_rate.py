import numpy as np
import polars as pl
import pytest

from histo_assets.analyses.ageing_rate.rates import ageing_rates
from histo_assets_tests.clocks.real_lung import real_lung

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tissue(shared_data):
    """Real lung embeddings dealt out at random, plus their own change with age along a given course."""
    features, rows = real_lung(shared_data)
    age, values = rows["age"].to_numpy(), features.values[:, ::4]
    direction = np.polyfit(age, values, 1)[0]

    def rates(course, seed, in_brackets=False, n=None):
        rng = np.random.default_rng(seed)
        site = age + rng.normal(0, 15, len(age)) > 55
        made = (
            rng.permutation(values)
            + np.outer(course(age), direction)
            + np.outer(site, values.std(axis=0) / 2)
        )
        ages = (
            {"age": age // 10 * 10 + 4.5, "age_kind": pl.lit("bracket_midpoint")}
            if in_brackets
            else {"age_kind": pl.lit("exact")}
        )
        table = rows.with_columns(**ages, batch=site.astype(str))
        return ageing_rates(table[:n], made[:n]), 10 * np.sqrt(
            np.square(direction / made[:n].std(axis=0)).mean()
        )

    return rates


@pytest.mark.parametrize(("in_brackets", "n"), [(False, None), (True, None), (False, 150)])
def test_steady_ageing_has_no_bursts_and_its_rate_lies_in_the_band(tissue, in_brackets, n):
    runs = [tissue(lambda age: 3 * age, seed, in_brackets, n) for seed in range(20)]
    assert sum(rates["is_burst"].any() for rates, _ in runs) <= 1
    inner = pl.concat(rates[:-1].with_columns(truth=3 * truth) for rates, truth in runs)
    assert inner["truth"].is_between(inner["rate_low"], inner["rate_high"]).mean() > 0.8


def test_no_ageing_has_no_rate(tissue):
    rates = pl.concat(tissue(np.zeros_like, seed)[0] for seed in range(10))
    assert ((rates["rate_low"] > 0).mean() < 0.06, rates["is_burst"].any()) == (True, False)


@pytest.mark.parametrize("in_brackets", [False, True])
def test_a_burst_is_found_where_it_was_planted(tissue, in_brackets):
    rates, _ = tissue(lambda age: age + 8 * np.clip(age, 45, 55), 0, in_brackets)
    bursts = rates.filter("is_burst")
    assert 0 < len(bursts) == len(bursts.filter(pl.col("from_age") >= 40, pl.col("to_age") <= 56))
