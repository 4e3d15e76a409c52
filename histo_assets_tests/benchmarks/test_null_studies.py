import polars as pl
import pytest

from benchmarks.null_studies import simulate

pytestmark = pytest.mark.slow


def test_null_studies_find_nothing_and_planted_effects_keep_their_size():
    nulls, effects = simulate(repeats=1, sizes=(100, 400))
    rates = nulls.group_by("analysis").agg(rate=(pl.col("p") < 0.05).mean(), n=pl.len())
    assert len(rates) == 12
    assert (rates["rate"] < 0.05 + 3 * (0.05 * 0.95 / rates["n"]).sqrt()).all(), rates
    assert 0.03 < (nulls["p"] < 0.05).mean() < 0.06
    assert effects["size"].mean() == pytest.approx(1, abs=0.15)
    assert effects["power"].mean() > 0.85 * effects["simple_power"].mean()
