import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from histo_assets.clocks.scoring import as_scores
from histo_assets.external_cohorts.agreement import agreement
from histo_assets.external_cohorts.variance import age_in_features
from histo_assets_tests.clocks.made_up import made_up


def cohort(n_donors, slides_each=1):
    rng = np.random.default_rng(0)
    donors = np.arange(n_donors).repeat(slides_each)
    age = rng.uniform(20, 80, n_donors)[donors]
    predicted = 20 + 0.7 * age + rng.normal(0, 5, n_donors)[donors] + rng.normal(0, 3, len(age))
    ids = {"slide_id": np.arange(len(age)).astype(str), "donor_id": donors.astype(str)}
    ages = {"age": age, "predicted_age": predicted, "lower": predicted - 9, "upper": predicted + 9}
    return as_scores(pl.DataFrame(ids | ages)), age, predicted, donors


@pytest.mark.parametrize("slides_each", [1, 3])
def test_every_figure_matches_statsmodels(slides_each):
    scores, age, predicted, donors = cohort(30, slides_each)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": donors}, "use_t": True}
    options, gap, ours = clustered if slides_each > 1 else {}, predicted - age, agreement(scores)
    line = sm.OLS(predicted, sm.add_constant(age)).fit(**options)
    references = {
        "bias_years": (sm.OLS(gap, np.ones(len(gap))).fit(**options), 0),
        "intercept_years": (line, 0),
        "slope": (line, 1),
        "bias_trend": (sm.OLS(gap, sm.add_constant((age + predicted) / 2)).fit(**options), 1),
    }
    for name, (fit, at) in references.items():
        expected = [fit.params[at], *fit.conf_int()[at]]
        assert [ours[name + end] for end in ("", "_low", "_high")] == pytest.approx(expected, rel=1e-9)
    assert ours["calibration_r2"] == pytest.approx(line.rsquared)
    assert ours["interval_coverage"] == pytest.approx((np.abs(gap) <= 9).mean())
    # statsmodels' plot divides the SD by n, and Bland and Altman by n - 1.
    *_, lower, upper = sm.graphics.mean_diff_plot(predicted, age).axes[0].lines
    half_width = (upper.get_ydata()[0] - lower.get_ydata()[0]) / 2 * np.sqrt(len(gap) / (len(gap) - 1))
    limits = ours["lower_limit_years"], ours["upper_limit_years"]
    assert limits == pytest.approx((gap.mean() - half_width, gap.mean() + half_width))


def test_too_few_donors_or_one_age_give_no_made_up_figures():
    assert agreement(cohort(9, 3)[0])["bias_years"] is None
    one_age = agreement(cohort(12)[0].with_columns(age=50.0))
    assert one_age["slope"] is None
    assert one_age["bias_years"] is not None


def test_variance_explained_matches_a_regression_for_each_feature():
    data = made_up()
    result, age = age_in_features(data.values, data.obs), data.obs["age"].to_numpy()
    each = [sm.OLS(column, sm.add_constant(age)).fit().rsquared for column in data.values.T]
    assert result["variance_share"] == pytest.approx(np.mean(each))
    assert result["pc_r2_adjusted"] == pytest.approx(
        sm.OLS(age, sm.add_constant(data.values)).fit().rsquared_adj
    )
    assert result["own_clock_r2"] > 0.9


def test_noise_explains_only_its_chance_share():
    result = age_in_features(np.random.default_rng(0).normal(size=(100, 300)), made_up().obs)
    assert result["variance_share"] == pytest.approx(result["chance_variance_share"], rel=0.25)
    assert result["own_clock_r2"] < 0.05
