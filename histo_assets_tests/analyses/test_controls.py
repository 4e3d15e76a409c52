import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from histo_assets.analyses.ischemia.effects import ischemic_effects
from histo_assets.analyses.telomeres.controls import telomere_controls
from histo_assets.clocks.settings import ClockSettings
from histo_assets_tests.analyses.people import assert_agrees, assert_calibrated, gaps_table, reference

VARIANCE = pl.DataFrame({"tissue": "t000", "factor": ["age", "ischemic_minutes"], "percent": [9.0, 2.0]})
PLAIN = ClockSettings(alpha=10, scaling="standard", permutations=99)


def test_ischemic_time_is_found_only_where_planted_and_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    gaps = pl.concat(gaps_table(200, rng, f"t{at:03}") for at in range(100))
    hours = pl.when(tissue="t000").then(pl.col("ischemic_minutes") / 60).otherwise(0)
    gaps = gaps.with_columns(ischemic_minutes=rng.uniform(0, 1440, len(gaps)))
    gaps = gaps.with_columns(pl.col("age") + hours, pl.col("gap_adj") + 0.4 * hours)
    effects = ischemic_effects(gaps, VARIANCE)
    age, gap = effects.filter(tissue="t000").rows(named=True)
    assert (age["effect_years"], gap["effect_years"]) == (
        pytest.approx(1, abs=0.3),
        pytest.approx(0.4, abs=0.1),
    )
    assert (gap["age_percent"], gap["ischemic_percent"]) == (9, 2)
    assert_calibrated(effects.filter(pl.col("tissue") != "t000")["p"])
    data = gaps[:200].with_columns(hours=hours)
    assert age["r"] == pytest.approx(stats.pearsonr(data["age"], data["hours"]).statistic)
    assert_agrees(
        gap["effect_years"], gap["se_years"], reference("gap_adj ~ hours + age + sex", data).fit(), "hours"
    )
    assert ischemic_effects(gaps.with_columns(ischemic_minutes=pl.lit(None, pl.Float64)), VARIANCE).is_empty()


def clocked(seed, n=120):
    """Gaps from scikit-learn's ridge, on features that see each donor's true lead over their age."""
    rng = np.random.default_rng(seed)
    gaps, lead = gaps_table(n, rng).with_columns(fold=np.arange(n) % 5), rng.normal(0, 6, n)
    features = rng.normal(0, 4, (n, 20))
    features[:, :3] += (gaps["age"].to_numpy() + lead)[:, None]
    gaps = gaps.with_columns(age_bio=predict(gaps, features, gaps["age"].to_numpy()))
    return gaps.with_columns(gap_adj=pl.col("age_bio") - pl.col("age")), features, lead, rng


def predict(gaps, features, ages):
    ridge = make_pipeline(StandardScaler(), Ridge(10))
    return cross_val_predict(ridge, features, ages, cv=PredefinedSplit(gaps["fold"].to_numpy()))


def test_telomeres_follow_the_true_clock_and_shuffled_ones_agree_with_scikit_learn():
    gaps, features, lead, rng = clocked(0, n=300)
    lengths = gaps.with_columns(telomere_z=-lead / 6 + rng.normal(size=300))
    (row,) = telomere_controls(gaps, features, lengths[20:], PLAIN).rows(named=True)
    assert row["r"] == pytest.approx(-0.6, abs=0.1)
    assert (row["p"], row["n"], row["n_shuffles"]) == (0.01, 280, 99)

    shuffled = np.random.default_rng(0).permuted(np.tile(gaps.select("age").to_numpy(), 99), axis=0)
    sides = np.column_stack([lengths["telomere_z"], predict(gaps, features, shuffled)])[20:]
    design = reference("telomere_z ~ age + sex", lengths[20:]).exog
    null = np.corrcoef((sides - design @ np.linalg.lstsq(design, sides)[0]).T)[0, 1:]
    assert [row["low_shuffled_r"], row["shuffled_r"], row["high_shuffled_r"]] == pytest.approx(
        np.quantile(null, [0.025, 0.5, 0.975])
    )


def test_telomeres_that_follow_age_alone_do_not_beat_shuffled_clocks():
    p = []
    for seed in range(60):
        gaps, features, _, rng = clocked(seed)
        lengths = gaps.with_columns(telomere_z=-0.05 * pl.col("age") + rng.normal(size=len(gaps)))
        p.append(telomere_controls(gaps, features, lengths, PLAIN)["p"].item())
    assert_calibrated(p)
    assert np.mean(p) == pytest.approx(0.5, abs=0.12)
