import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.pathology.effects import burden_effects, pathology_effects
from histo_assets.analyses.telomeres.effects import telomere_effects
from histo_assets.figures.effects import binned_means
from histo_assets_tests.analyses.people import assert_agrees, assert_calibrated, gaps_table, reference


def findings(gaps, **flags):
    ids = gaps.select("slide_id", "donor_id", "tissue")
    cases = [ids.filter(flag).with_columns(category=pl.lit(name)) for name, flag in flags.items()]
    return pl.concat([ids.with_columns(category=pl.lit(None, pl.String)), *cases])


def test_a_planted_category_is_recovered_and_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    gaps = gaps_table(400, rng)
    flag = rng.random(400) < gaps["age"].to_numpy() / 150
    gaps = gaps.with_columns(pl.col("gap_adj") + 4 * flag)
    pathology = findings(gaps, fibrosis=flag, rare=np.arange(400) < 9)
    (row,) = pathology_effects(gaps, pathology).rows(named=True)
    assert (row["category"], row["n_cases"], row["n"]) == ("fibrosis", flag.sum(), 400)
    assert row["effect_years"] == pytest.approx(4, abs=1)

    data = gaps.with_columns(flag=flag.astype(int), z=pl.col("gap_adj") / gaps["gap_adj"].std())
    assert_agrees(
        row["effect_years"], row["se_years"], reference("gap_adj ~ flag + age + sex", data).fit(), "flag"
    )
    assert row["plain_effect_years"] == pytest.approx(
        reference("gap_adj ~ age + flag", data).fit().params["flag"]
    )
    assert row["adjusted_for"] == "age, sex"
    logit = reference("flag ~ z + age + sex", data, smf.logit).fit(disp=False)
    assert row["odds_ratio_low"] == pytest.approx(np.exp(logit.conf_int().loc["z", 0]), rel=1e-4)
    assert pathology_effects(gaps.drop("slide_id"), pathology).row(0, named=True) == row


def test_categories_that_follow_age_alone_are_not_discoveries():
    rng = np.random.default_rng(1)
    gaps = gaps_table(150, rng)
    flags = {f"c{i}": rng.random(150) < gaps["age"].to_numpy() / 200 for i in range(200)}
    effects = pathology_effects(gaps, findings(gaps, **flags))
    assert_calibrated(effects["p"])
    assert_calibrated(effects["odds_ratio_p"])
    assert effects["q"].min() > 0.05


def test_no_findings_give_an_empty_table():
    gaps = gaps_table(30, np.random.default_rng(2))
    assert pathology_effects(gaps, findings(gaps)).is_empty()
    assert pathology_effects(gaps.clear(), findings(gaps)).is_empty()


def test_burden_is_recovered_and_agrees_with_a_poisson_fit():
    rng = np.random.default_rng(3)
    count = rng.poisson(3, 500)
    gaps = gaps_table(500, rng).with_columns(pl.col("gap_adj") + 0.8 * count)
    burden = gaps.select("donor_id", measure=pl.lit("comorbidity_count"), value=count)
    (row,) = burden_effects(gaps, burden).rows(named=True)
    assert row["effect_years"] == pytest.approx(0.8, rel=1e-6, abs=0.25)
    data = gaps.with_columns(count=count, z=pl.col("gap_adj") / gaps["gap_adj"].std())
    poisson = reference("count ~ z + age + sex", data, smf.poisson).fit(disp=False)
    assert row["rate_ratio"] == pytest.approx(np.exp(poisson.params["z"]))
    assert_agrees(
        row["effect_years"], row["se_years"], reference("gap_adj ~ count + age + sex", data).fit(), "count"
    )
    assert burden_effects(gaps, burden.clear()).is_empty()


def test_counts_that_follow_age_alone_are_not_discoveries():
    rng = np.random.default_rng(5)
    gaps = gaps_table(200, rng)
    counts = rng.negative_binomial(3, 30 / (30 + gaps["age"].to_numpy()), (200, 200))
    burden = pl.concat(
        gaps.select("donor_id", measure=pl.lit(f"{at}_count"), value=count) for at, count in enumerate(counts)
    )
    effects = burden_effects(gaps, burden)
    assert_calibrated(effects["p"])
    assert_calibrated(effects["rate_ratio_p"])


def test_telomeres_shorten_with_the_gap_only_where_planted():
    rng = np.random.default_rng(4)
    gaps = pl.concat(gaps_table(200, rng, f"t{i:03}") for i in range(150))
    planted = pl.when(tissue="t000").then(-0.1 * pl.col("gap_adj")).otherwise(0)
    lengths = gaps.with_columns(telomere_z=planted - 0.03 * pl.col("age") + rng.normal(0, 0.7, len(gaps)))
    effects = telomere_effects(gaps, lengths)
    assert effects["effect_sd"][0] == pytest.approx(-0.1, rel=1e-6, abs=0.03)
    assert effects["age_effect_sd"].mean() == pytest.approx(-0.03, rel=1e-6, abs=0.002)
    assert effects["q"][0] < 1e-6
    assert_calibrated(effects["p"][1:])
    fit = reference("telomere_z ~ gap_adj + age + sex", lengths[:200]).fit()
    assert_agrees(*effects["effect_sd", "se_sd"].row(0), fit, "gap_adj")
    assert telomere_effects(gaps, lengths, min_donors=201).is_empty()


@pytest.mark.parametrize(("edges", "points"), [([25], [[12, 12]]), (range(30), [])])
def test_a_figure_shows_no_bin_of_a_few_donors(edges, points):
    rows, axes = (
        gaps_table(30, np.random.default_rng(6)).with_columns(gap_adj=np.arange(30.0)),
        Figure().subplots(),
    )
    binned_means(axes, rows.with_columns(value="gap_adj"), "value", "gap_adj", np.array(edges))
    assert axes.lines[0].get_xydata().tolist() == points


def test_the_systemic_gap_weighs_tissues_equally():
    gaps = pl.DataFrame({"donor_id": "d", "tissue": ["a", "a", "b"], "age": 50, "gap_adj": [0.0, 2.0, 5.0]})
    assert systemic_gaps(gaps).select("tissue", "gap_adj").rows() == [("systemic", 3.0)]
