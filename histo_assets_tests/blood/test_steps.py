import shutil

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from histo_assets.blood.archs4 import read_archs4_counts
from histo_assets.cli.main import app
from histo_assets.demo import analyses, blood, blood_cohorts
from histo_assets.demo.expression import COUNTS_FILE, SAMPLES_FILE
from histo_assets.demo.study import add_settings
from histo_assets.errors import HistoError
from histo_assets.studies.registry import open_workspace, switched_off
from histo_assets.study import load_study
from histo_assets.tables.counts import read_counts
from histo_assets_tests.support import build_all, contents, feature_study, histo

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blood") / "study"
    plan = feature_study(folder)
    assert any("inputs.counts" in line for line in switched_off(load_study(folder)) if "blood" in line)
    for part in (analyses, blood):
        add_settings(folder, part.extend(plan))
    build_all(folder, "blood")
    return folder


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study, tmp_path / "study")


def table(folder, step):
    return open_workspace(folder).read_table(step)


def run(study, command, *arguments):
    words = ["blood", command, *arguments, "--models", study / "results/blood/models"]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_blood_predicts_only_the_tissues_that_mark_it(study):
    metrics = table(study, "blood_model").filter(pl.col("tissue") != "systemic")
    assert set(metrics.filter("beats_null")["tissue"]) == set(blood_cohorts.SIGNAL_TISSUES)
    assert metrics["n_donors"].to_list() == [80] * 3
    workspace = open_workspace(study)
    assert workspace.stamp(workspace.steps["blood_expression"]).details["n_samples"] == 80
    assert {path.name for path in (study / "results/blood").glob("*.svg")} == {
        "performance.svg",
        "top_genes.svg",
    }


def test_the_planted_disease_is_found_and_the_batch_effect_is_not(study):
    effects = table(study, "disease_effects")
    found = effects.filter(pl.col("q") < 0.05, pl.col("organ") != "systemic")
    assert found.select("disease", "organ").rows() == [(blood_cohorts.DISEASE, blood_cohorts.DISEASE_TISSUE)]
    assert 2 < found["effect_years"][0] < blood_cohorts.DISEASE_YEARS + 1
    assert effects.filter(disease=blood_cohorts.BATCH_DISEASE, organ="Lung")["pooled_q"][0] < 0.001
    assert set(effects.filter(~pl.col("has_own_controls"))["disease"]) == {blood_cohorts.UNCONTROLLED_DISEASE}
    assert not effects.filter(organ="Muscle")["beats_null"].any()


def test_blood_gaps_follow_the_planted_pathology_and_telomeres(study):
    fibrosis = table(study, "blood_pathology_effects").filter(tissue="Lung", category="fibrosis")
    assert fibrosis["low_years"][0] > 0
    telomeres = table(study, "blood_telomere_effects")
    assert telomeres.filter(tissue="Lung")["high_sd"][0] < 0
    assert telomeres.filter(tissue="Muscle - Skeletal")["beats_null"].to_list() == [False]


def test_a_change_in_one_tissue_refits_it_and_systemic_alone(copy):
    add_settings(copy, {"exclude": {"slides": {"DEMO-001-0226": "folded"}}})
    assert {key for name, key in build_all(copy, "blood") if name == "blood_model"} == {"lung", "systemic"}


def test_counts_without_blood_are_a_note_and_no_failure(copy):
    path = copy / "inputs" / SAMPLES_FILE
    path.write_text(path.read_text().replace("Whole Blood", "Spleen"))
    before = contents(copy / "results/blood")
    build_all(copy, "blood")
    assert contents(copy / "results/blood") == before
    shutil.rmtree(copy / "results")
    build_all(copy, "blood")
    assert contents(copy / "results/blood").keys() == {"metrics.csv", "gaps.csv"}
    workspace = open_workspace(copy)
    assert "no Whole Blood" in workspace.stamp(workspace.steps["blood_expression"]).details["notes"][0]


def test_one_sample_scores_alike_by_symbol_or_id(study, tmp_path):
    sample, out = "DEMO-001-0005-SM-B", tmp_path / "out.csv"
    counts = read_counts(study / "inputs" / COUNTS_FILE, [sample])
    ids = [own[0] for own in counts.ensembl_ids]
    models = study / "results/blood/models"
    printed = histo("blood", "score", study / "inputs" / COUNTS_FILE, "--models", models, "--out", out).stdout
    for words in ("100.0%", "Age is not removed", "Unlike the training blood", "their null: Muscle"):
        assert words in printed
    expected = pl.read_csv(out).filter(sample_id=sample)["blood_gap"]
    for genes in (counts.genes, ids, [f"{own}.7" for own in ids]):
        pl.DataFrame({"gene": genes, "=me": counts.values[0]}).write_csv(tmp_path / "one.tsv", separator="\t")
        run(study, "score", tmp_path / "one.tsv", "--out", out)
        np.testing.assert_allclose(pl.read_csv(out)["blood_gap"], expected, atol=1e-4)
    assert pl.read_csv(out)["sample_id"][0] == "'=me"

    (tmp_path / "ages.csv").write_text("sample_id,age\n=me,25\n")
    adjusted = []
    for option in (["--age", 25], ["--metadata", tmp_path / "ages.csv"]):
        assert "Age is not" not in run(study, "score", tmp_path / "one.tsv", "--out", out, *option).output
        adjusted.append(pl.read_csv(out)["blood_gap"])
    assert adjusted[0].equals(adjusted[1])
    assert (adjusted[0] - expected).abs().max() > 0.01
    for taken, fault in ((out, "is one of the inputs"), (tmp_path / "ages.csv", "is not an earlier output")):
        with pytest.raises(HistoError, match=fault):
            run(study, "score", out, "--out", taken)
    assert not out.stat().st_mode & 0o077


def test_an_empty_sample_fails_but_the_rest_are_written(study, tmp_path):
    counts = read_counts(study / "inputs" / COUNTS_FILE, ["DEMO-001-0005-SM-B"])
    pl.DataFrame({"gene": counts.genes, "good": counts.values[0], "empty": 0}).write_csv(tmp_path / "c.csv")
    assert run(study, "score", tmp_path / "c.csv", "--out", tmp_path / "out.csv").exit_code == 1
    scored = pl.read_csv(tmp_path / "out.csv").drop_nulls("blood_gap")
    assert scored["sample_id"].to_list() == ["good"] * 4


def test_a_users_own_table_gives_what_archs4_gives(study, tmp_path):
    samples = table(study, "disease_samples").filter(pl.col("exclusion_reason").is_null())
    (counts,) = read_archs4_counts(study / "inputs" / blood.ARCHS4_FILE, samples["sample_id"])
    wide = pl.DataFrame(counts.values.T, schema=counts.samples, orient="row")
    wide.insert_column(0, pl.Series("gene", counts.genes)).write_csv(tmp_path / "counts.csv")
    samples.select("sample_id", "disease", "series", "age").write_csv(tmp_path / "samples.csv")
    own = [tmp_path / "counts.csv", "--samples", tmp_path / "samples.csv"]
    for inputs in (own, [study / "inputs" / blood.ARCHS4_FILE]):
        assert run(study, "validate", *inputs, "--out", tmp_path / "out").exit_code == 0
        effects = pl.read_csv(tmp_path / "out/disease_effects.csv")
        np.testing.assert_allclose(effects["p"], table(study, "disease_effects")["p"], rtol=1e-3)

    (tmp_path / "out" / "volcano.svg").write_text("<svg>my own</svg>")
    with pytest.raises(HistoError, match=r"volcano\.svg has been changed"):
        run(study, "validate", *own, "--out", tmp_path / "out")
