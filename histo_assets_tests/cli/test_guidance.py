"""What the commands tell someone who is new, or who slips."""

import pytest
from typer.testing import CliRunner

from histo_assets.cli.main import app
from histo_assets.encoders.steps.named import named_spec
from histo_assets.errors import HistoError
from histo_assets.study import load_study
from histo_assets_tests.support import build_all, feature_study


def histo(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """Unreadable slides of ten lung donors and two liver donors, one of whom has two."""
    monkeypatch.chdir(tmp_path)
    rows = [(f"L{i}", f"D{i}", "Lung") for i in range(10)] + [
        (f"H{i}", f"D{i % 2}", "Liver") for i in range(3)
    ]
    (tmp_path / "slides").mkdir()
    for slide_id, _, _ in rows:
        (tmp_path / "slides" / f"{slide_id}.svs").write_text(slide_id)
    lines = ["slide_id,donor_id,tissue,age", *(",".join([*row, "50"]) for row in rows), "H9,D9,Liver,50"]
    (tmp_path / "table.csv").write_text("\n".join(lines))
    return tmp_path


def init(*options):
    return histo("init", "study", "--metadata", "table.csv", *options)


def test_init_says_which_tissues_can_get_a_clock(desk):
    said = init("--slides", "slides")
    assert "Donors by tissue: Lung (10)\nToo few donors for a clock, which needs 10: Liver (2)\n" in said
    assert "Only you" not in said


def test_init_says_when_nothing_matches_and_when_it_closes_a_folder(desk):
    (desk / "study").mkdir()
    (desk / "study").chmod(0o755)
    said = init()
    assert "No slide matches a row" in said
    assert "Only you can now open" in said


def test_init_refuses_a_misspelt_encoder(desk):
    with pytest.raises(HistoError, match="Did you mean resnet18"):
        init("--encoder", "resnet-18")
    assert not (desk / "study").exists()


def test_an_encoders_path_starts_from_where_init_runs(desk, monkeypatch):
    monkeypatch.setenv("HISTO_CACHE", str(desk / "cache"))
    (desk / "mine.toml").write_text('base = "resnet18"')
    init("--encoder", "mine.toml")
    study = load_study(desk / "study")
    assert named_spec(study, study.embedding.encoders[0]).name.startswith("mine@")


def test_status_says_what_to_do_about_bad_slides(desk):
    init("--slides", "slides")
    build_all(desk / "study", "slide_mask", check=False)
    assert "[exclude.slides]" in histo("status", "study")


def test_status_and_report_say_what_is_left_from_inside_the_study(tmp_path, monkeypatch):
    feature_study(tmp_path, n_donors=12)
    monkeypatch.chdir(tmp_path)
    assert "Next: `histo run`." in histo("status")
    assert "missing or stale" in histo("report")
    build_all(tmp_path)
    brief, full = histo("status"), histo("status", "--all")
    assert "Everything is up to date." in brief
    for detail in ("stg_slides", "Off: "):
        assert detail in full
        assert detail not in brief


def test_sql_tells_a_wrong_path_from_a_study_that_has_not_run(desk):
    with pytest.raises(HistoError, match="not a study"):
        histo("sql", "study", "SHOW TABLES")
    init()
    with pytest.raises(HistoError, match="no warehouse yet"):
        histo("sql", "study", "SHOW TABLES")


def test_the_version_and_short_help():
    assert histo("--version").split()[1][0].isdigit()
    assert "--select" in histo("run", "-h")


def test_score_warns_of_training_donors_and_of_other_tissues(tmp_path, monkeypatch):
    monkeypatch.chdir(feature_study(tmp_path, n_donors=12).inputs)
    histo("fit", "features.parquet", "--metadata", "metadata.csv", "--out", "fitted", "--permutations", 0)
    score = ("score", "features.parquet", "--clock", "fitted/clocks/lung.clock", "--out", "ages.csv")
    assert "fitted on" not in histo(*score)
    said = histo(*score, "--metadata", "metadata.csv")
    assert "If the clock was fitted on these donors" in said
    assert "Of a tissue that the clock was not fitted on: 24 (" in said
