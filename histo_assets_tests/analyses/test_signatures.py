import numpy as np
import polars as pl
import pytest
from scipy import stats

from histo_assets.analyses.expression.genes import Expression
from histo_assets.analyses.expression.signature_scores import Signatures, steady_genes
from histo_assets.analyses.expression.signatures import biological_against_calendar, signature_effects
from histo_assets_tests.analyses.people import assert_agrees, assert_calibrated, reference
from histo_assets_tests.analyses.transcripts import GENES, SETS, sets_of, tissue


def steady_scores(gaps, expression, sets):
    is_steady = steady_genes(gaps, expression.values, ["age", "sex"])
    return Signatures.within(expression, sets).steady_scores(expression.values, is_steady)


def test_scores_and_slopes_agree_with_scanpy_and_statsmodels():
    import scanpy as sc

    gaps, expression = tissue(2, 0.02, n=30)
    data = sc.AnnData(expression.values)
    data.var_names = GENES
    sc.tl.score_genes(data, GENES[:30], ctrl_size=len(GENES))
    ours = Signatures.within(expression, SETS).scanpy_scores(expression.values)
    np.testing.assert_allclose(ours[:, 0], data.obs["score"], atol=1e-4)

    row = (
        signature_effects(gaps, expression, SETS).filter(gene_set="S00", target="gap_adj").row(0, named=True)
    )
    scores = gaps.with_columns(
        plain=data.obs["score"].to_numpy(), steady=steady_scores(gaps, expression, SETS)[:, 0]
    )
    plain, steady = (reference(f"{y} ~ gap_adj + age + sex", scores).fit() for y in ("plain", "steady"))
    assert row["scanpy_effect_log"] == pytest.approx(plain.params["gap_adj"], rel=1e-3)
    assert_agrees(row["effect_log"], row["se_log"], steady, "gap_adj")


@pytest.mark.parametrize("size", [30, 300])
def test_sets_are_not_called_because_other_genes_change(size):
    """A fifth of the genes rise. Neither a set of the rest nor a random set is a finding."""
    gaps, expression = tissue(4, 0.02, n=300, n_changing=240)
    rng = np.random.default_rng(0)
    pools = {"unchanging": GENES[240:], "random": GENES}
    drawn = {
        f"{kind} {at}": rng.permutation(pool)[:size] for kind, pool in pools.items() for at in range(100)
    }
    effects = signature_effects(gaps, expression, sets_of(drawn | {"planted": GENES[:30]}))
    unchanging, random, planted = (
        effects.filter(pl.col("gene_set").str.starts_with(kind)) for kind in (*pools, "planted")
    )
    assert unchanging["scanpy_effect_log"].max() < -0.002
    assert unchanging["effect_log"].mean() == pytest.approx(0, abs=0.0002)
    assert max((own["p"] < 0.05).mean() for own in (unchanging, random)) < 0.08
    assert (effects["q"] < 0.05).sum() == 3
    assert planted["effect_log"].to_list() == pytest.approx([0.02] * 3, abs=0.001)
    assert planted["q"].max() < 1e-6
    assert ((effects["low_log"] * effects["high_log"] > 0) == (effects["p"] < 0.05)).all()


def test_large_sets_are_not_called_because_other_genes_change_too_little_to_be_seen():
    gaps, expression = tissue(7, 0, n=80, n_changing=0)
    expression.values[:, :300] += gaps.select(0.002 * (pl.col("age") - 45)).to_numpy()
    rng = np.random.default_rng(0)
    sets = sets_of({str(at): rng.permutation(GENES[300:])[:200] for at in range(100)} | {"up": GENES[:200]})
    effects = signature_effects(gaps, expression, sets).filter(target="age")
    assert (effects["competitive_p"] < 0.05).mean() > 0.5
    assert effects.filter(pl.col("q") < 0.05)["gene_set"].to_list() == ["up"]


def test_sets_of_correlated_genes_hold_their_error_rate():
    tables = []
    for seed in range(15):
        gaps, expression = tissue(seed, 0, n=80, n_changing=0)
        shared = np.random.default_rng(seed).normal(0, 0.15, (80, 40)).repeat(30, axis=1)
        tables.append(
            signature_effects(gaps, Expression(expression.donors, GENES, expression.values + shared), SETS)
        )
    # A set must pass two tests, which makes it a little cautious.
    assert 0.02 < (pl.concat(tables).filter(pl.col("target") != "age_bio")["p"] < 0.05).mean() < 0.07


def test_a_signature_that_follows_biological_age_is_told_from_one_that_does_not():
    (row,) = biological_against_calendar(*tissue(3, 0.02), SETS).rows(named=True)
    assert row["low_ratio"] < 1 < row["high_ratio"]
    assert row["low_excess"] < 1 - row["null_ratio"] < row["high_excess"]
    assert row["p"] < 1e-4
    nulls = [tissue(seed, 0, n=80) for seed in range(10, 70)]
    assert_calibrated([biological_against_calendar(*null, SETS[:150])["p"].item() for null in nulls])


def test_a_calendar_signature_does_not_borrow_the_gap_from_its_controls():
    gaps, expression = tissue(5, 0.03, n=300, n_changing=240)
    expression.values[:, -30:] += gaps.select(0.02 * (pl.col("age") - 45)).to_numpy()
    (row,) = biological_against_calendar(gaps, expression, SETS[-30:]).rows(named=True)
    assert row["excess"] == pytest.approx(0, abs=0.005)


def test_the_comparison_agrees_with_scipys_bootstrap_of_whole_refits():
    gaps, expression = tissue(6, 0.01)
    scores, is_male = steady_scores(gaps, expression, SETS[:150]), (gaps["sex"] == "male").to_numpy()
    age, biological = gaps["age", "age_bio"].to_numpy().T

    def refit(rows):
        def slopes(x, y):
            return np.linalg.lstsq(np.column_stack([x, np.ones(len(x)), is_male])[rows], y[rows])[0][0]

        on_age = slopes(age, scores)
        ratio = on_age @ slopes(biological, scores) / (on_age @ on_age)
        return np.array([ratio, ratio - slopes(biological, age)])

    donors = np.arange(len(gaps))
    theirs = stats.bootstrap([donors], refit, n_resamples=1000, vectorized=False, method="percentile", rng=1)
    (row,) = biological_against_calendar(gaps, expression, SETS[:150]).rows(named=True)
    assert [row["slope_ratio"], row["excess"]] == pytest.approx(refit(donors), rel=1e-5)
    assert [row["low_ratio"], row["high_ratio"]] == pytest.approx(
        np.array(theirs.confidence_interval)[:, 0], abs=0.008
    )
    assert (row["high_excess"] - row["excess"]) / 1.96 == pytest.approx(theirs.standard_error[1], rel=0.1)


def test_sets_without_expressed_genes_give_empty_tables():
    data = (*tissue(0, 0, n=30), sets_of({"absent": ["X", "Y", "Z"]}))
    assert signature_effects(*data).is_empty()
    assert biological_against_calendar(*data).is_empty()
