"""The analyses as assets of a study."""

import shutil

import dagster as dg
import numpy as np
import polars as pl
import pytest

from histo_assets.analyses.steps.frame import Analysis
from histo_assets.defs.instance import open_instance
from histo_assets.demo import analyses, expression
from histo_assets.demo.study import add_settings
from histo_assets.engine.warehouse import FILE_NAME, query
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace, switched_off
from histo_assets_tests.support import build_all, feature_study, histo_here

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    plan = feature_study(tmp_path_factory.mktemp("analyses") / "study")
    add_settings(plan.folder, analyses.extend(plan))
    add_settings(plan.folder, {"analysis": {"umap": False}})
    build_all(plan.folder)
    return plan


@pytest.fixture
def copy(plan, tmp_path):
    return shutil.copytree(plan.folder, tmp_path / "copy")


def table(folder, name):
    return query(folder / FILE_NAME, f"FROM {name}")


def test_the_demos_planted_effects_reach_the_warehouse(plan):
    def found(name, level=0.01):
        return table(plan.folder, name).filter(pl.col("q") < level)

    pathology = found("pathology_effects")
    assert dict(pathology["tissue", "category"].rows()) == analyses.PLANTED_CATEGORIES
    assert pathology["effect_years"].is_between(4, 9).all()
    assert (found("telomere_effects")["effect_sd"] < 0).sum() == 4
    assert set(found("factor_effects", 0.05)["factor"]) == {"MHRNLFLR"}
    assert set(found("variance_explained")["factor"]) >= {"age"}
    assert (found("methylation_agreement")["r"] > 0.5).sum() == 4
    assert set(found("methylation_outcomes")["clock"]) == {"histology", "synthetic"}
    assert (found("burden_effects")["effect_years"] > 0).any()
    assert (table(plan.folder, "gap_correlations")["r"] > 0).all()
    sets = found("gene_set_enrichment").filter(target="gap_adj")
    assert set(sets["gene_set", "direction"].rows()) == {
        ("APPARENT_AGE_UP", "up"),
        ("APPARENT_AGE_DOWN", "down"),
    }
    signatures = found("signature_effects", 0.05)
    assert dict(signatures.group_by("gene_set").len().rows()) == {
        "APPARENT_AGE_UP": 9,
        "APPARENT_AGE_DOWN": 9,
        "CALENDAR_AGE_UP": 6,
    }
    assert (found("biological_age_comparison")["excess"] > 0).sum() == 3
    assert set(found("gene_correlations")["gene_set"]) == {"APPARENT_AGE_UP", "APPARENT_AGE_DOWN"}
    assert (found("telomere_controls", 0.05)["r"] < 0).sum() == 3
    assert table(plan.folder, "ischemic_effects")["age_percent"].min() > 50
    assert found("ischemic_effects").is_empty()
    rising = pl.col("gene").is_in(expression.GENE_SETS["APPARENT_AGE_UP"])
    slopes = table(plan.folder, "gene_effects").filter(rising, target="gap_adj")["effect_log"]
    assert slopes.mean() == pytest.approx(expression.LOG_CHANGE_PER_YEAR, rel=0.2)


def test_every_table_has_its_declared_columns_and_every_result_a_figure(plan):
    workspace = open_workspace(plan.folder)
    for step in (step for step in workspace.steps.values() if step.group == "analyses" and step.schema):
        assert workspace.read_table(step.name).schema == step.schema, step.name
        assert not step.stem or "<svg" in workspace.artifact(step).path(".svg").read_text()


def test_a_changed_slide_redoes_its_tissue_and_reads_no_molecular_file_again(copy):
    build_all(copy)
    features = pl.read_parquet(copy / "inputs/features.parquet")
    features.with_columns(pl.col("f0") + (pl.col("slide_id") == "DEMO-001-0226")).write_parquet(
        copy / "inputs/features.parquet"
    )
    built = build_all(copy)
    assert {key for name, key in built if name.endswith("_by_tissue")} == {"lung"}
    assert not {"tissue_expression", "methylation_betas"} & {name for name, _ in built}


def test_files_that_match_no_slide_give_empty_tables_that_say_so(copy):
    for name in ("telomeres.csv", expression.SAMPLES_FILE):
        path = copy / "inputs" / name
        path.write_text(path.read_text().replace("DEMO-", "OTHER-"))
    build_all(copy)
    workspace = open_workspace(copy)
    for name in (
        "telomere_effects",
        "telomere_controls",
        "gene_correlations",
        "gene_counts",
        "gene_set_enrichment",
        "biological_age_comparison",
    ):
        assert table(copy, name).is_empty()
        assert "no ids match" in workspace.stamp(workspace.steps[name]).details["notes"][0]


def test_a_small_study_has_no_analyses_and_is_told_why(tmp_path):
    workspace = open_workspace(feature_study(tmp_path / "study").folder)
    assert not [step for step in workspace.steps.values() if step.group == "analyses"]
    assert any("analysis.min_slides" in line for line in switched_off(workspace.study))


def test_gtex_findings_outlast_the_manner_of_death_and_autolysis(shared_data, tmp_path):
    portal = pl.read_csv(shared_data / "gtex/GTEx Portal.csv")
    review = (
        pl.read_csv(shared_data / "gtex/slide_review.csv").select("slide_id", "autolysis").unique("slide_id")
    )
    portal.join(review, left_on="Tissue Sample ID", right_on="slide_id", how="left").write_csv(
        tmp_path / "slides.csv"
    )

    def results(features):
        study = tmp_path / features
        create_study(study, tmp_path / "slides.csv", None, [shared_data / "features" / features], [])
        add_settings(study, {"clock": {"permutations": 0}})
        build_all(study, "pathology_effects" + ",gap_correlations" * features.startswith("hisnuc"))
        return open_workspace(study).read_table

    nuclear, lung = results("hisnuc_nuclear_features.csv"), results("hipt_lung.parquet")
    for tissue, category, cases in [
        ("Artery - Tibial", "calcification", 196),
        ("Muscle - Skeletal", "atrophy", 107),
    ]:
        (row,) = nuclear("pathology_effects").filter(tissue=tissue, category=category).rows(named=True)
        assert (row["n_cases"], row["adjusted_for"]) == (cases, "age, sex, hardy_scale, autolysis")
        assert (row["effect_years"] > 3, row["q"] < 1e-6) == (True, True)
    pairs = nuclear("gap_correlations").drop_nulls("q")
    assert pairs["effect_years"].mean() < 0.6 * pairs["plain_effect_years"].mean()
    found = {row["category"]: row for row in lung("pathology_effects").rows(named=True)}
    assert found["pneumonia"]["q"] < 0.05 < found["congestion"]["q"]
    assert found["congestion"]["plain_p"] < 0.05


def test_a_clock_that_does_not_hold_is_marked_in_the_warehouse_the_report_and_dagster(tmp_path):
    plan = feature_study(study := tmp_path / "study")
    features, is_liver = pl.read_parquet(plan.inputs / "features.parquet"), plan.slides["tissue"] == "Liver"
    dealt_out = features.filter(is_liver).with_columns(pl.col("slide_id").shuffle(0))
    pl.concat([features.filter(~is_liver), dealt_out]).write_parquet(plan.inputs / "features.parquet")
    add_settings(study, {"analysis": {"min_slides": 50}})
    assert (
        "The Liver clock is no_signal"
        in histo_here("run", study, "--select", "sex_differences,warehouse,report").output
    )
    assert table(study, "sex_differences").filter(pl.col("q").is_null())["tissue", "verdict"].rows() == [
        ("Liver", "no_signal")
    ]
    assert table(study, "clock_metrics")["verdict"].to_list() == ["no_signal", "usable", "usable"]
    histo_here("report", study, "--shareable", "--out", tmp_path / "shared.html")
    for page in (study / "results" / "report.html", tmp_path / "shared.html"):
        assert "Clocks that do not hold" in page.read_text()
        assert "no_signal or confounded are not findings" in page.read_text()
    with open_instance(study) as instance:
        check = instance.get_latest_asset_check_evaluation_record(
            dg.AssetCheckKey(dg.AssetKey("clock"), "verdict")
        )
    assert (check.evaluation.passed, check.evaluation.metadata["partitions"].value) == (False, ["liver"])


def test_a_bare_table_with_odd_names_and_a_small_tissue(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 140).round()
    slides = pl.DataFrame(
        {
            "slide_id": [f"s{at}" for at in range(140)],
            "donor_id": [f"d{at}" for at in range(140)],
            "tissue": ["=$\\frac{/ ^.*$"] * 120 + ["Small"] * 20,
            "age": age,
            "pathology_categories": rng.choice(["^Fibrosis$; 50% (edema)", "^fibrosis$ ", ""], 140),
        }
    )
    slides.write_csv(tmp_path / "slides.csv")
    slides.select("slide_id", a=age + rng.normal(0, 9, 140), b=rng.normal(size=140)).write_csv(
        tmp_path / "f.csv"
    )
    create_study(tmp_path / "study", tmp_path / "slides.csv", None, [tmp_path / "f.csv"], [])
    build_all(tmp_path / "study")
    effects = table(tmp_path / "study", "pathology_effects")
    assert effects["category", "n"].rows() == [("50% (edema)", 120), ("^fibrosis$", 120)]
    assert table(tmp_path / "study", "variance_explained")["factor"].to_list() == ["age"]


def test_a_new_version_of_an_analysis_makes_its_summary_stale_too(plan):
    def versions(version):
        analysis = Analysis("any", "", pl.Schema(), test=None, draw=None, version=version)
        return [step.version for step in analysis.steps(open_workspace(plan.folder).study)]

    assert all(new > old for old, new in zip(versions(1), versions(2), strict=True))
