import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from histo_assets.blood.disease import compare, disease_effects, organ_gaps, series_effects
from histo_assets.blood.fitting import fit_blood
from histo_assets.blood.scoring import score_counts
from histo_assets.blood.settings import DiseaseSettings, FitSettings
from histo_assets_tests.blood.builders import donors


def cohort(groups, seed=0):
    """Groups are (series, disease, size, mean gap)."""
    rng = np.random.default_rng(seed)
    rows = [
        {"series": series, "disease": disease, "subject_id": str(at), "blood_gap": gap}
        for series, disease, size, mean in groups
        for at, gap in enumerate(rng.normal(mean, 1, size))
    ]
    constants = {
        "material": "blood",
        "organ": "Lung",
        "age_kind": "exact",
        "has_age": True,
        "beats_null": True,
    }
    return pl.DataFrame([row | constants | {"gene_coverage": 1.0} for row in rows])


@given(st.integers(0, 1000), st.integers(4, 30), st.integers(4, 30))
def test_one_series_gives_welchs_test_and_the_usual_auroc(seed, n_cases, n_controls):
    rng = np.random.default_rng(seed)
    cases, controls = rng.normal(-1, 5, n_cases).round(1), rng.normal(0, 2, n_controls).round(1)
    result, welch = compare([(cases, controls)], 1), stats.ttest_ind(cases, controls, equal_var=False)
    assert result["p"] == pytest.approx(welch.pvalue)
    assert (result["low_years"], result["high_years"]) == pytest.approx(tuple(welch.confidence_interval()))
    truth = [1] * n_cases + [0] * n_controls
    assert result["auroc"] == pytest.approx(roc_auc_score(truth, [*cases, *controls]))


def test_ppv_is_not_sensitivity():
    cases, controls = np.array([5.0] * 3 + [0]), np.array([2.0] * 6 + [-3] * 4)
    result = compare([(cases + 50, controls + 50)], 1)
    assert [result[name] for name in ("ppv", "sensitivity", "specificity", "prevalence")] == pytest.approx(
        [3 / 9, 3 / 4, 4 / 10, 4 / 14]
    )


def test_small_series_with_batch_effects_hold_the_error_rate():
    rng = np.random.default_rng(0)
    sizes = [(3, 20), (12, 3), (4, 4), (3, 3)]
    p = [
        compare([(rng.normal(9 * at, 3, a), rng.normal(9 * at, 1, b)) for at, (a, b) in enumerate(sizes)], 1)[
            "p"
        ]
        for _ in range(2000)
    ]
    assert 0.03 < np.mean(np.array(p) < 0.05) < 0.07


def test_a_batch_effect_is_no_disease_but_fools_the_pooled_test():
    gaps = cohort(
        [
            *(("A", "healthy", 60, 0), ("A", "real", 30, -2), ("C", "alone", 20, 5)),
            *(("B", "healthy", 10, 5), ("B", "batch", 40, 5), ("B", "real", 10, 3)),
        ]
    )
    effects = disease_effects(gaps, 1)
    alone, batch, real = effects.rows(named=True)
    assert real["low_years"] < -2 < real["high_years"]
    assert real["q"] < 1e-6
    assert batch["q"] > 0.05 > batch["pooled_q"]
    assert (alone["has_own_controls"], alone["effect_years"], alone["q"]) == (False, None, None)
    assert effects["q"][1:].to_list() == pytest.approx(stats.false_discovery_control(effects["p"][1:]))
    assert series_effects(gaps, 1).select("disease", "series").rows() == [
        ("batch", "B"),
        ("real", "A"),
        ("real", "B"),
    ]


def test_pbmc_cases_are_not_compared_with_whole_blood_controls():
    gaps = cohort([("A", "healthy", 9, 0), ("A", "ill", 9, 5)]).with_columns(material="disease")
    assert disease_effects(gaps, 1)["has_own_controls"].to_list() == [False]


def test_tissues_become_organs_and_a_subject_counts_once():
    counts, expression, rows = donors()
    models = [
        fit_blood(expression, own.with_columns(tissue=pl.lit(tissue)), FitSettings(permutations=20)).model
        for tissue, own in (
            ("Skin - A", rows),
            ("Skin - B", rows.with_columns(pl.col("tissue_gap").reverse())),
            ("Testis", rows),
        )
    ]
    samples = rows.select(
        "age",
        sample_id="donor_id",
        subject_id=(pl.int_range(90) // 2).cast(pl.String),
        **dict.fromkeys(("series", "material", "disease"), pl.lit("x")),
    )
    gaps, unscored = organ_gaps([counts], samples, models, DiseaseSettings())
    assert (set(gaps["organ"]), len(gaps), unscored, gaps["beats_null"].any()) == ({"Skin"}, 45, [], False)
    scores = score_counts(counts, models[:2], rows["age"].to_numpy(), 1)["blood_gap"].to_numpy()
    np.testing.assert_allclose(gaps["blood_gap"], scores.reshape(2, 45, 2).mean(axis=(0, 2)))
