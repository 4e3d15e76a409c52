"""Planted effects on top of the real lung embeddings, from a spreadsheet as people type one."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from defusedxml import ElementTree
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

import histo_assets as ha
from histo_assets.analyses.own_variables.read import SkippedError, read_variable
from histo_assets.analyses.own_variables.survival import concordance, cox
from histo_assets.stats.within_donors import within_slope
from histo_assets_tests.clocks.real_lung import frame, real_lung
from histo_assets_tests.support import histo_here

pytestmark = pytest.mark.slow

fit = partial(ha.fit, permutations=0, alpha=2000)


@pytest.fixture(scope="module")
def lung(shared_data):
    features, rows = real_lung(shared_data)
    return features, rows, np.polyfit(rows["age"], features.values, 1)[0]


@pytest.fixture(scope="module")
def gaps(lung):
    return fit(frame(lung[0]), lung[1]).age_gaps


def older(gaps, years):
    return gaps.with_columns(pl.col("gap_adj", "predicted_age") + years)


def one(effects, variable, level=None):
    (row,) = effects.filter(variable=variable, **({"level": level} if level else {})).rows(named=True)
    return row


def covers(row, truth):
    return row["low_years"] < truth < row["high_years"] and row["q"] < 0.05


@pytest.mark.parametrize(
    ("cells", "kind", "level", "values"),
    [
        (["Y", "no", "TRUE", "n", "None"], "yes/no", "yes", [1, 0, 1, 0, None]),
        (["+", "-", "pos", "neg"], "yes/no", "yes", [1, 0, 1, 0]),
        ([0, 1, 99, 1], "yes/no", "1", [0, 1, None, 1]),
        (["12,5 kg", "7 KG", "<3", "n/a", "-999"], "number", "per kg", [12.5, 7, 3, None, None]),
        (["1", "2", "3", "4", "5", "see note"], "number", "per unit", [1, 2, 3, 4, 5, None]),
        ([-1.0, 0.0, 1.0, 9.0, 6.0], "number", "per unit", [-1, 0, 1, 9, 6]),
        (["None", "severe", "Mild", "unknown", "mild"], "grade", "per grade", [0, 2, 1, None, 1]),
        (["Stage IV", "stage I", "Stage IIb"], "grade", "per grade", [4, 1, 2]),
        (["-", "++", "+"], "grade", "per grade", [0, 2, 1]),
        (["0", "2+", "1+"], "grade", "per grade", [0, 2, 1]),
        (["drug", "Drug", "Placebo", "drug"], "category", "drug", [1, 1, 0, 1]),
        (["none", "aspirin", "aspirin"], "category", "aspirin", [0, 1, 1]),
    ],
)
def test_columns_as_people_type_them(cells, kind, level, values):
    variable = read_variable(pl.Series("x", cells))
    first = variable.contrasts[0]
    assert (variable.kind, first.level.lower()) == (kind, level)
    assert pl.Series(first.values, nan_to_null=True).to_list() == values


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("HospitalID", [1, 2, 5], "an id"),
        ("number", list(range(30)), "an id"),
        ("Date seen", [1, 2, 5], "a date"),
        ("seen", ["3.4.2021", "12.11.2020"], "a date"),
        ("history", [f"patient said {n}" for n in range(30)], "free text"),
        ("smoker", ["x", None, "x"], "write no"),
        ("dose", [f"{n} {'mg' if n % 2 else 'g'}" for n in range(1, 30)], "several units"),
        ("cells", ["1,200", "3,400", "17"], "in doubt"),
    ],
)
def test_what_is_no_variable_is_skipped_with_its_cause(name, cells, why):
    with pytest.raises(SkippedError, match=why):
        read_variable(pl.Series(name, cells))


@given(st.lists(st.none() | st.text("01.,-+<e yesnoIV%", max_size=5), min_size=1, max_size=12))
def test_any_column_is_read_or_skipped(cells):
    try:
        variable = read_variable(pl.Series("x", cells, pl.String))
    except SkippedError:
        return
    assert all(len(own.values) == len(cells) and not np.isinf(own.values).any() for own in variable.contrasts)


def test_planted_effects_come_back_in_their_units(gaps):
    rng, n = np.random.default_rng(0), len(gaps)
    smoking, bmi, grade = (
        rng.choice(["never", "former", "current"], n),
        rng.normal(27, 4, n),
        rng.integers(0, 3, n),
    )
    words = np.array(["none", "mild", "severe"])[grade]
    sheet = gaps.select("donor_id", smoking=smoking, bmi=bmi, grade=words, noise=rng.normal(size=n))
    planted = older(gaps, 4 * (smoking == "current") + 0.5 * bmi + 2 * grade)
    effects = ha.associate(planted, sheet).effects
    assert covers(current := one(effects, "smoking", "current"), 4)
    assert covers(one(effects, "bmi"), 0.5)
    assert covers(one(effects, "grade", "per grade"), 2)
    assert (current["reference"], one(effects, "noise")["q"] > 0.05) == ("never", True)
    other_way = ha.associate(planted, sheet, variables="Smoking", references={"smoking": "Current"}).effects
    assert one(other_way, "smoking", "never")["effect_years"] == pytest.approx(-current["effect_years"])
    expected = smf.ols("gap_adj ~ bmi + cr(age, df=10) - 1", planted.with_columns(bmi=bmi).to_pandas()).fit()
    assert one(effects, "bmi")["effect_years"] == pytest.approx(expected.params["bmi"], rel=0.03)
    assert one(effects, "bmi")["se_years"] == pytest.approx(expected.bse["bmi"], rel=0.06)


def test_what_only_follows_age_or_batch_finds_nothing_and_the_detectable_effect_is_found(gaps):
    rng, age = np.random.default_rng(1), gaps["age"].to_numpy()
    site = age + rng.normal(0, 15, len(age)) > 55
    pull = np.square((age - 50) / 15) + 2 * site
    nulls = {f"v{at}": pull + rng.normal(size=len(age)) for at in range(300)}
    flags = {f"f{at}": values > np.median(values) for at, values in enumerate(list(nulls.values())[:100])}
    sheet = pl.DataFrame({"slide_id": gaps["slide_id"], "site": site, "machine": site, **nulls, **flags})
    found = ha.associate(older(gaps, 4 * site), sheet)
    effects = found.effects.drop_nulls("p")
    assert (effects["plain_p"] < 0.05).mean() > 0.9
    assert (effects["p"] < 0.05).mean() < 0.075
    assert effects["q"].min() > 0.05
    assert "wholly with a batch or another covariate: machine" in repr(found)
    # Adding an effect moves the estimate by just that, and leaves its error.
    moved = (effects["effect_years"] + effects["detectable_years"]) / effects["se_years"]
    assert 0.74 < (moved > 1.96).mean() < 0.86


def test_a_confounder_of_the_users_own_is_adjusted_for_but_not_for_itself(gaps):
    rng = np.random.default_rng(2)
    packs = rng.gamma(2, 10, len(gaps))
    sheet = gaps.select("slide_id", packs=packs, coffee=packs + rng.normal(0, 10, len(gaps)))
    planted = older(gaps, 0.2 * packs)
    assert one(ha.associate(planted, sheet).effects, "coffee")["q"] < 1e-6
    effects = ha.associate(planted, sheet, variables=["packs", "coffee"], covariates=["packs"]).effects
    assert (one(effects, "coffee")["p"] > 0.05, one(effects, "coffee")["adjusted_for"]) == (
        True,
        "age, packs",
    )
    assert covers(one(effects, "packs"), 0.2)


def test_scores_without_ages_take_them_from_the_sheet(lung):
    features, rows, direction = lung
    smoker = np.random.default_rng(3).random(len(rows)) < 0.5
    clock = fit(frame(features)[:400], rows).clocks["Lung"]
    scores = ha.score(frame(features, features.values + np.outer(15 * smoker, direction))[400:], clock)
    row = one(ha.associate(scores, rows.with_columns(smoker=smoker)).effects, "smoker")
    assert covers(row, 15 * clock.card.metrics["slope"])
    with pytest.raises(ha.HistoError, match="age=HEADER"):
        ha.associate(scores, rows.select("slide_id", smoker=smoker))


def test_a_clock_of_controls_keeps_the_whole_effect_and_finds_none_where_there_is_none(lung):
    features, rows, direction = lung
    nulls = []
    for seed in range(6):
        is_case = np.random.default_rng(seed).random(len(rows)) < 0.5
        sheet = rows.with_columns(group=np.where(is_case, "COPD", "Control"))
        fitted = fit(frame(features), sheet, controls="Group=control")
        nulls.append(one(ha.associate(fitted.age_gaps, sheet).effects, "group")["p"])
    assert sorted(nulls)[1] > 0.05
    spreads = dict(fitted.age_gaps.group_by("in_training").agg(pl.std("gap_adj")).rows())
    assert spreads[False] == pytest.approx(spreads[True], rel=0.12)
    ill = fit(
        frame(features, features.values + np.outer(15 * is_case, direction)), sheet, controls="group=control"
    )
    assert (ill.clocks["Lung"].card.metrics["n_slides"], len(ill.age_gaps)) == ((~is_case).sum(), len(rows))
    assert ill.metrics["mae_years"].equals(fitted.metrics["mae_years"])
    assert covers(one(ha.associate(ill.age_gaps, sheet).effects, "group"), 15 * ill.metrics["slope"][0])
    with pytest.raises(ha.HistoError, match="No slide has healthy"):
        fit(frame(features), sheet, controls="group=healthy")


def test_changes_within_donors(lung):
    features, rows, direction = lung
    rng, n = np.random.default_rng(4), len(rows)
    treated, interval = rng.random(n) < 0.5, rng.integers(2, 7, n)
    first = rows.with_columns(
        arm=np.where(treated, "drug", "placebo"), coin=rng.choice(["heads", "tails"], n), dosed=False
    )
    second = first.with_columns(pl.col("slide_id") + "b", pl.col("age") + interval, dosed=treated)
    sheet, noise = (
        pl.concat([first, second]),
        rng.normal(size=features.values.shape) * features.values.std(axis=0),
    )
    later = frame(features, features.values + np.outer(interval, direction) + noise / 2).with_columns(
        second["slide_id"]
    )
    gaps = fit(pl.concat([frame(features), later], how="vertical_relaxed"), sheet).age_gaps
    assert gaps.group_by("donor_id").agg(pl.n_unique("fold"), pl.n_unique("age")).select(
        "fold", "age"
    ).unique().rows() == [(1, 2)]
    plain = ha.associate(gaps, sheet).changes
    assert plain.filter(pl.col("variable") != "all donors")["q"].min() > 0.05
    assert abs(one(plain, "all donors")["effect_years"]) < 0.5
    is_dosed = gaps.join(sheet, on="slide_id", maintain_order="left")["dosed"].to_numpy()
    found = ha.associate(older(gaps, -3.0 * is_dosed), sheet)
    assert covers(one(found.changes, "arm"), -3)
    assert one(found.changes, "coin")["q"] > 0.05
    assert one(found.changes, "all donors")["effect_years"] == pytest.approx(-3 * treated.mean(), abs=0.5)
    assert one(found.effects.filter(comparison="within donors"), "dosed")["effect_years"] == pytest.approx(
        -3, abs=0.5
    )


def test_a_change_that_is_all_a_new_scanner_is_not_reported(gaps, tmp_path):
    second = older(gaps, 4 + np.random.default_rng(0).normal(size=len(gaps))).with_columns(
        pl.col("slide_id") + "b"
    )
    both = pl.concat([gaps, second])
    sheet = both.select("slide_id", "donor_id", visit=np.repeat(["baseline", "follow-up"], len(gaps)))
    assert covers(one(ha.associate(both, sheet).changes, "all donors"), 4)
    found = ha.associate(both, sheet.with_columns(scanner="visit"))
    row = one(found.changes, "all donors")
    assert (row["effect_years"], round(row["plain_effect_years"])) == (None, 4)
    found.write(tmp_path / "effects.csv")
    assert (tmp_path / "effects.changes.svg").exists()


def test_for_pairs_the_slope_within_donors_is_a_paired_t_test():
    before, after = np.random.default_rng(0).normal(size=(2, 12))
    slope, se, freedom = within_slope(
        np.r_[before, after], np.repeat([0.0, 1], 12), np.ones((24, 1)), np.tile(range(12), 2)
    )
    assert (slope / se, freedom) == pytest.approx((ttest_rel(after, before).statistic, 11))


def test_cox_gives_the_published_values_for_the_6_mp_leukaemia_trial():
    """Freireich et al. (1963): with Efron's ties the coefficient is 1.572, its error 0.412."""
    drug = [6, 6, 6, 7, 10, 13, 16, 22, 23, -6, -9, -10, -11, -17, -19, -20, -25, -32, -32, -34, -35]
    placebo = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
    weeks, is_placebo = np.array(drug + placebo), np.repeat([0.0, 1], 21)
    found = cox(np.abs(weeks), weeks > 0, is_placebo, np.empty((42, 0)), np.zeros(42, int))
    ratios = [found[f"hazard_ratio{end}"] for end in ("", "_low", "_high")]
    assert ratios == pytest.approx(np.exp(1.572 + 1.96 * 0.4124 * np.array([0, -1, 1])), rel=1e-3)
    assert (round(found["concordance"], 2), found["concordance_without_gap"]) == (0.69, 0.5)
    assert found["proportional_hazards_p"] > 0.5
    assert concordance(np.arange(3), np.ones(3, bool), -np.arange(3.0), np.zeros(3)) == 1


def test_a_planted_hazard_ratio_is_found_and_one_of_age_or_batch_is_not(gaps):
    rng, age, gap = np.random.default_rng(5), gaps["age"].to_numpy(), gaps["gap_adj"].to_numpy()
    site = rng.random(len(age)) < 0.5

    def survival(time):
        status = np.where(time < 1.5, "Dead", "alive")
        sheet = gaps.select("donor_id", site=site, years=np.minimum(time, 1.5), status=status)
        return ha.associate(older(gaps, 5 * site), sheet, survival=("years", "status")).survival.row(
            0, named=True
        )

    def times(log_hazard):
        return rng.exponential(np.exp(-log_hazard - 0.06 * (age - 55) - site))

    found, null = survival(times(np.log(1.5) * gap / 5)), survival(times(0))
    assert found["hazard_ratio_low"] < 1.5 < found["hazard_ratio_high"] < 1.8
    assert found["concordance_gain"] > 0.02 > 0.005 > null["concordance_gain"]
    assert min(null["p"], found["proportional_hazards_p"]) > 0.05
    early = times(np.log(2.5) * gap / 5)
    assert survival(np.where(early < 0.2, early, 0.2 + times(0)))["proportional_hazards_p"] < 0.001


@pytest.mark.parametrize("events", [{"status": [1, 2]}, {"censored": [0, 1]}])
def test_events_that_could_be_read_both_ways_are_refused(gaps, events):
    ((name, values),) = events.items()
    sheet = gaps.select("donor_id", time="age").with_columns(pl.Series(name, np.resize(values, len(gaps))))
    with pytest.raises(ha.HistoError, match="not clear which values"):
        ha.associate(gaps, sheet, survival=["time", name])


def test_names_and_levels_stay_text_and_a_second_run_replaces_only_its_own(gaps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, levels = "=1+1 <script>$a^$/../x", np.resize(["</text><b>", "@SUM(A1)"], len(gaps))
    gaps.write_csv("gaps.csv")
    gaps.select("slide_id", bmi=np.arange(len(gaps)) % 7).with_columns(pl.Series(name, levels)).write_csv(
        "sheet.csv"
    )
    arguments = ["associate", "gaps.csv", "--metadata", "sheet.csv", "--out", "out/e.csv"]
    assert "four times in five" in histo_here(*arguments).output
    assert "'=1+1" in (text := (tmp_path / "out/e.csv").read_text())
    assert ",@SUM" not in text
    figures = sorted((tmp_path / "out/e_figures").iterdir())
    assert name in "".join(ElementTree.parse(figures[0]).getroot().itertext())
    histo_here(*arguments, "--variables", "bmi")
    assert [path.exists() for path in figures] == [False, True]
    with pytest.raises(ha.HistoError, match="one of the inputs"):
        histo_here(*arguments[:-1], "sheet.csv")


def test_covariates_can_be_tested_and_named_by_their_own_headers(gaps):
    is_male, is_north = np.random.default_rng(6).random((2, len(gaps))) < 0.5
    sheet = gaps.select(
        "slide_id", Gender=np.where(is_male, "M", "F"), Site=np.where(is_north, "north", "east")
    )
    named = {"variables": ["gender", "site"], "covariates": ["Age", "Gender"], "references": {"Site": "east"}}
    effects = ha.associate(older(gaps, 3 * is_male + 2 * is_north), sheet, **named).effects
    assert (covers(one(effects, "sex", "male"), 3), covers(one(effects, "Site"), 2)) == (True, True)
    assert effects["adjusted_for"].to_list() == ["age, batch", "age, sex"]


def test_a_header_that_looks_like_a_pattern_is_only_a_name(gaps):
    sheet = gaps.select("slide_id").with_columns(pl.Series("^a.*$", np.arange(len(gaps)) % 7 / 2))
    assert ha.associate(gaps, sheet).effects["variable"].to_list() == ["own_^a.*$"]
