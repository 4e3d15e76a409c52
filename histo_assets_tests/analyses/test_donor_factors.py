import numpy as np
import polars as pl
import pytest

from histo_assets.analyses.donor_factors.effects import factor_effects
from histo_assets.analyses.donor_factors.matrix import FACTORS_SCHEMA, donor_factors
from histo_assets_tests.analyses.people import assert_agrees, assert_calibrated, gaps_table, reference


def flag_table(gaps, flags):
    rows = [
        (donor, f"F{at:02}", f"F{at:02}", "morbidity", "flag", float(value), None)
        for at, column in enumerate(flags.T)
        for donor, value in zip(gaps["donor_id"], column, strict=True)
    ]
    return pl.DataFrame(rows, schema=FACTORS_SCHEMA, orient="row")


def test_units_and_codes_are_cleaned():
    columns = {
        "TRCRTMP": ["98.6", "37", "37", "0"],
        "TRCRTMPU": ["F", "C", "F", "F"],
        "HGHT": ["70", "170", None, None],
        "HGHTU": ["in", "cm", None, None],
        "MHHTN": ["1", "1.0", "99", "0"],
        "MHPNMNIA": ["1", "0", "0", "99"],
        "MHPNMIAB": ["0", "1", "99", "99"],
        "MHSMKSTS": ["Yes", "Yes", "No", None],
        "MHSMKNMB": ["10", "14", None, None],
        "MHSMKPRD": ["Day", "Week", None, None],
        "MHSMKYRS": ["3", "5", None, None],
        "DTHTIME": ["05:59", "23:10", "unknown", None],
        "RACE": ["3", "2", "99", "3"],
        "MHUK8096": ["1", "1", "0", "0"],
        "MHGENCMT": ["1", "1", "free text", None],
        "MHLUPUS": ["1", "0", "0", "0"],
    }
    donors = pl.DataFrame({"donor_id": list("abcd"), "age": [30.0, 40, 50, 60]})
    values = donors.hstack(pl.DataFrame(columns)).drop("age").unpivot(index="donor_id").drop_nulls()
    values = values.with_columns(
        number=pl.col("value").cast(pl.Float64, strict=False), label=pl.lit(None, pl.String)
    )
    table = donor_factors(
        values, pl.DataFrame({"variable": ["MHHTN"], "description": ["Hypertension"]}), donors
    )
    found = {
        own["factor"][0]: {
            donor: level or round(value, 1)
            for donor, value, level in own["donor_id", "value", "level"].rows()
        }
        for own in table.partition_by("factor")
    }
    assert found == {
        "age": {"a": 30, "b": 40, "c": 50, "d": 60},
        "TRCRTMP": {"a": 37, "b": 37, "c": 37},
        "HGHT": {"a": 177.8, "b": 170},
        "MHHTN": {"a": 1, "b": 1, "d": 0},
        "MHPNMNIA": {"a": 1, "b": 1, "c": 0},
        "MHSMKSTS": {"a": 1, "b": 1, "c": 0},
        "smoking_amount": {"a": 30, "b": 10, "c": 0},
        "DTHTIME": {"a": "night", "b": "evening"},
        "RACE": {"a": "3", "b": "2", "d": "3"},
    }
    assert table.filter(factor="MHHTN")["label", "factor_group"].row(0) == ("Hypertension", "morbidity")


def test_an_effect_planted_in_one_sex_is_found_there():
    rng = np.random.default_rng(0)
    gaps, flags = gaps_table(800, rng), rng.random((800, 10)) < 0.3
    gaps = gaps.with_columns(pl.col("gap_adj") + 5 * flags[:, 0] * (gaps["sex"] == "female").to_numpy())
    effects = factor_effects(gaps, flag_table(gaps, flags))
    planted = {row["sex"]: row for row in effects.filter(factor="F00").rows(named=True)}
    assert [planted[sex]["effect_years"] for sex in ("female", "male", "both")] == pytest.approx(
        [5, 0, 2.5], abs=1
    )
    assert planted["female"]["ridge_years"] == pytest.approx(5, abs=1.2)
    assert planted["female"]["ridge_p"] == 1 / 1001
    fit = reference("gap_adj ~ flag + age + sex", gaps.with_columns(flag=1 * flags[:, 0])).fit()
    assert_agrees(planted["both"]["effect_years"], planted["both"]["se_years"], fit, "flag")


def test_the_joint_model_tells_a_cause_from_its_companion():
    rng = np.random.default_rng(1)
    gaps, cause = gaps_table(900, rng), rng.random(900) < 0.4
    flags = np.column_stack([cause, cause ^ (rng.random(900) < 0.2)])
    effects = factor_effects(gaps.with_columns(pl.col("gap_adj") + 5 * cause), flag_table(gaps, flags))
    (companion,) = effects.filter(sex="both", factor="F01").rows(named=True)
    assert companion["effect_years"] > 2
    assert companion["ridge_years"] == pytest.approx(0, abs=0.7)


def test_unrelated_factors_are_not_discoveries():
    rng = np.random.default_rng(2)
    gaps = pl.concat(gaps_table(120, rng, f"t{at}") for at in range(25))
    effects = factor_effects(gaps, flag_table(gaps[:120], rng.random((120, 20)) < 0.3), permutations=199)
    for name in ("p", "ridge_p"):
        assert_calibrated(effects.filter(pl.col("sex") != "both")[name])
    assert effects["ridge_q"].min() > 0.05


def test_ridge_slopes_agree_with_statsmodels_penalising_the_factors_alone():
    rng = np.random.default_rng(3)
    gaps, flags = gaps_table(200, rng), 1.0 * (rng.random((200, 6)) < 0.3)
    gaps = gaps.with_columns(pl.col("gap_adj") + flags @ [3, -2, 1, 0, 0, 0] + 0.1 * pl.col("age"))
    data = gaps.with_columns(**{f"f{at}": flag for at, flag in enumerate(flags.T)})
    names = [f"f{at}" for at in range(6)]
    model = reference("gap_adj ~ age + sex + " + " + ".join(names), data)

    def left_out_error(alpha):
        x, penalty = model.exog, np.diag(np.isin(model.exog_names, names) * alpha)
        hat = x @ np.linalg.solve(x.T @ x + penalty, x.T)
        return np.square((model.endog - hat @ model.endog) / (1 - np.diag(hat))).sum()

    alpha = min(np.logspace(-1, 4, 16), key=left_out_error)
    theirs = model.fit_regularized(alpha=np.isin(model.exog_names, names) * alpha / 200, L1_wt=0).params
    ours = factor_effects(gaps, flag_table(gaps, flags), permutations=19).filter(sex="both")
    assert alpha > 1
    assert ours["ridge_years"].to_list() == pytest.approx(theirs[-6:])
