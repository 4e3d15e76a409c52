import numpy as np
import polars as pl

from histo_assets.analyses.sex_differences.effects import sex_differences
from histo_assets.defs.factory import build_definitions
from histo_assets.demo.study import add_settings
from histo_assets_tests.analyses.people import assert_agrees, assert_calibrated, gaps_table, reference
from histo_assets_tests.support import build_all, feature_study, histo_here


def test_a_planted_difference_equals_statsmodels():
    gaps = gaps_table(300, np.random.default_rng(0))
    gaps = gaps.with_columns(pl.col("gap_adj") + 2 * (pl.col("sex") == "male"))
    unknown = gaps.head(9).with_columns(donor_id="x" + pl.col("donor_id"), sex=pl.lit(None, pl.String))
    found = sex_differences(pl.concat([gaps, unknown]), 20).row(0, named=True)
    assert_agrees(
        found["effect_years"], found["se_years"], reference("gap_adj ~ age + sex", gaps).fit(), "sex[T.male]"
    )
    assert found["low_years"] < 2 < found["high_years"]
    assert sex_differences(gaps, 200).is_empty()


def test_nothing_is_found_where_men_are_older_and_donors_repeat():
    rng, tissues = np.random.default_rng(0), []
    for number in range(300):
        gaps = gaps_table(80, rng, str(number)).with_columns(pl.col("age") + 8 * (pl.col("sex") == "male"))
        gaps = gaps.with_columns(pl.col("gap_adj") + 0.2 * pl.col("age"))
        tissues += [gaps, gaps.head(30)]
    assert_calibrated(sex_differences(pl.concat(tissues), 20)["p"])


def test_its_folder_and_its_line_in_the_registry_bring_it_everywhere(tmp_path):
    add_settings(study := feature_study(tmp_path / "study").folder, {"analysis": {"min_slides": 50}})
    build_all(study, "sex_differences,warehouse,report")
    assets = {key.to_user_string() for key in build_definitions(study).resolve_all_asset_keys()}
    assert "sex_differences" in assets
    assert "sex_differences" in histo_here("status", study, "--all").output
    assert histo_here("sql", study, "SELECT count(*) FROM sex_differences", "--csv").stdout.split()[1] == "3"
    page = (study / "results" / "report.html").read_text()
    assert "Men and women</h3>" in page
    assert "Men and women were compared" in page
