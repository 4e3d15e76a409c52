from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from histo_assets.blood.agreement import agreement
from histo_assets.blood.expression import donor_expression
from histo_assets.blood.fitting import fit_blood, fit_controls, gene_weights
from histo_assets.blood.regression import ALPHAS, regress
from histo_assets.blood.settings import BloodSettings, FitSettings
from histo_assets.blood.targets import blood_targets
from histo_assets.errors import HistoError
from histo_assets.tables.counts import Counts
from histo_assets_tests.blood.builders import donors


class Genes(BaseEstimator):
    """The last column is age."""

    def __init__(self, remove_age):
        self.remove_age = remove_age

    def fit(self, x, _):
        self.kept_ = np.append(x[:, :-1].mean(axis=0) > 1, False)
        self.trend_ = LinearRegression().fit(x[:, -1:], x[:, self.kept_])
        return self

    def transform(self, x):
        return x[:, self.kept_] - self.remove_age * self.trend_.predict(x[:, -1:])


@pytest.mark.parametrize("n_genes", [30, 400])
@pytest.mark.parametrize(("remove_age", "alpha"), [(False, None), (True, 50)])
def test_predictions_equal_a_scikit_learn_pipeline(n_genes, remove_age, alpha):
    _, expression, rows = donors(n_genes=n_genes)
    fit = fit_blood(expression, rows, FitSettings(remove_age=remove_age, alpha=alpha, permutations=20))
    x, y = np.column_stack([expression.values, rows["age"]]), rows["tissue_gap"].to_numpy()
    pipeline = make_pipeline(Genes(remove_age), StandardScaler(), Ridge(alpha) if alpha else RidgeCV(ALPHAS))
    expected = cross_val_predict(pipeline, x, y, cv=PredefinedSplit(fit.gaps["fold"]))
    np.testing.assert_allclose(fit.gaps["blood_gap"], expected, atol=1e-3)
    np.testing.assert_allclose(fit.model.weights, pipeline.fit(x, y)[-1].coef_, atol=1e-4)
    assert n_genes == 30 or len(fit.model.weights) < n_genes


def test_alpha_is_that_of_refitting_without_each_donor():
    _, expression, rows = donors(n=40, n_genes=200, signal=0.06)
    age, y = rows["age"].to_numpy(), rows["tissue_gap"].to_numpy()
    fit = regress(expression.values, age, y[:, None], FitSettings())
    design = np.column_stack([np.ones(40), age, fit.design])

    def error(alpha, left_out):
        x, penalty = np.delete(design, left_out, axis=0), np.diag([0, 0, *[alpha] * 200])
        weights = np.linalg.solve(x.T @ x + penalty, x.T @ np.delete(y, left_out))
        return (design[left_out] @ weights - y[left_out]) ** 2

    assert fit.alpha[0] == min(ALPHAS, key=lambda alpha: sum(error(alpha, at) for at in range(40)))


def test_a_planted_signal_is_found_in_its_genes():
    _, expression, rows = donors()
    fit = fit_blood(expression, rows, FitSettings())
    metrics = fit.model.card.metrics
    assert metrics["beats_null"]
    assert metrics["r2"] > 0.4
    assert metrics["mae_years"] < metrics["zero_mae_years"]
    assert set(gene_weights(fit.model)["gene"][:10]) == {f"GENE{at}" for at in range(10)}
    assert fit_controls(expression, rows, FitSettings())["age_r2"][0] > 0.8


def test_null_data_is_not_predicted():
    fits = [fit_blood(*donors(signal=0, seed=seed)[1:], FitSettings(permutations=39)) for seed in range(40)]
    metrics = pl.concat(fit.metrics for fit in fits)
    assert metrics["r2"].mean() < 0
    assert metrics["beats_null"].sum() <= 4
    assert 0.35 < metrics["permutation_p"].mean() < 0.65
    assert metrics["alpha"].median() > 1000


def test_held_out_donors_do_not_shape_their_folds_model():
    _, expression, rows = donors()
    before = fit_blood(expression, rows, FitSettings(permutations=20)).gaps
    changed, *others = np.flatnonzero(before["fold"] == 0)
    values = expression.values.copy()
    values[changed] += 60
    rows[int(changed), "tissue_gap"], rows[int(changed), "age"] = 99, 120
    after = fit_blood(replace(expression, values=values), rows, FitSettings(permutations=20)).gaps
    np.testing.assert_allclose(after["blood_gap"][others], before["blood_gap"][others], atol=1e-4)


def test_no_usable_gene_is_an_error():
    with pytest.raises(HistoError, match="no gene varies"):
        fit_blood(*donors()[1:], FitSettings(min_expression=15))


def test_a_donors_samples_are_averaged_and_empty_ones_dropped():
    counts = Counts(
        list("abcd"), ["A", "B", "C"], [[]] * 3, np.float32([[1, 3, 0], [3, 1, 0], [0] * 3, [2, 0, 0]])
    )
    samples = pl.DataFrame({"sample_id": list("abcd"), "donor_id": ["y", "y", "z", "x"]})
    expression = donor_expression(counts, samples, 1)
    assert (expression.donors, expression.genes) == (["x", "y"], ["A", "B"])
    np.testing.assert_allclose(expression.values[1], np.log1p([250_000, 750_000]).mean(), rtol=1e-6)


def test_systemic_counts_each_tissue_once_and_needs_enough_of_them():
    slides = [
        (f"D{at}", tissue, gap) for at in range(21) for tissue, gap in (("A", 1.0), ("A", 3.0), ("B", 8.0))
    ]
    gaps = pl.DataFrame(
        [*slides, ("lone", "A", 0.0), ("lone", "A", 0.0), ("D0", "C", 5.0)],
        ["donor_id", "tissue", "gap_adj"],
        orient="row",
    ).with_columns(age=50.0, age_kind=pl.lit("exact"))
    with_blood = ["lone", *(f"D{at}" for at in range(20))]
    targets, skipped = blood_targets(gaps, with_blood, BloodSettings(min_donors=20, min_tissues=2))
    assert skipped == ["C"]
    assert targets.filter(tissue="systemic")["tissue_gap"].to_list() == [5.0] * 20
    assert len(targets.filter(tissue="A")) == 21


def test_agreement_that_comes_from_the_manner_of_death_is_shown_as_such():
    rng, rows = np.random.default_rng(0), donors(n=200)[2]
    is_slow = rng.random(200) < 0.5
    gaps = rows.with_columns(
        hardy_scale=np.where(is_slow, "Slow death", "Ventilator case"),
        tissue_gap=rng.normal(4 * is_slow),
        gap_adj=rng.normal(4 * is_slow),
    )
    found = agreement(gaps.with_columns(plain_tissue_gap="tissue_gap")).row(0, named=True)
    assert found["unadjusted_r"] > 0.7
    assert abs(found["r"]) < 0.15
