import shutil

import polars as pl
import pytest

from histo_assets.demo.study import add_settings
from histo_assets.engine.planning import next_batches, select_steps
from histo_assets.engine.workspace import State
from histo_assets.errors import HistoError
from histo_assets.studies.registry import open_workspace
from histo_assets.study import load_study
from histo_assets_tests.support import build_all, feature_study

pytestmark = pytest.mark.slow


@pytest.fixture
def study(tmp_path):
    feature_study(tmp_path / "study", n_donors=30)
    build_all(tmp_path / "study")
    return tmp_path / "study"


def clocks_rebuilt(study):
    return {key for name, key in build_all(study) if name == "clock"}


def test_a_moved_study_is_still_fresh(study):
    assert build_all(shutil.copytree(study, study.with_name("moved"), copy_function=shutil.copyfile)) == []


def test_saving_a_table_another_way_stops_at_the_first_equal_result(study):
    pl.read_csv(path := study / "inputs" / "metadata.csv").write_csv(path, separator=";")
    assert build_all(study) == [("raw_slides", "")]


def test_an_exclusion_redoes_its_tissue_only(study):
    add_settings(study, {"exclude": {"slides": {"demo-001-0226": "folded"}}})
    workspace = open_workspace(study)
    assert workspace.state(workspace.steps["clock"], "lung") is not State.FRESH
    assert clocks_rebuilt(study) == {"lung"}
    assert "DEMO-001-0226" not in (study / "results" / "age_gaps.csv").read_text()
    row = open_workspace(study).read_table("slide_qc").filter(slide_id="DEMO-001-0226")
    assert row.select("status", "reason").rows() == [("excluded", "folded")]


def test_a_dropped_tissue_leaves_the_results(study):
    add_settings(study, {"exclude": {"tissues": {"Liver": "wrong stain"}}})
    assert clocks_rebuilt(study) == set()
    assert pl.read_csv(study / "results" / "metrics.csv")["tissue"].to_list() == ["Lung", "Muscle - Skeletal"]
    assert not (study / "results" / "clocks" / "liver.clock").exists()


def test_a_setting_or_a_lost_file_redoes_what_depends_on_it(study):
    (study / "artifacts" / "clock" / "liver.clock").unlink()
    assert build_all(study) == [("clock", "liver")]
    add_settings(study, {"clock": {"alpha": 2.0}})
    assert clocks_rebuilt(study) == {"liver", "lung", "muscle-skeletal"}


def test_planning_waits_for_work_upstream(study):
    add_settings(study, {"clock": {"alpha": 2.0}})
    workspace = open_workspace(study)
    (batch,) = next_batches(workspace, workspace.steps, lambda *at: workspace.state(*at) is State.STALE)
    assert ([step.name for step in batch.steps], len(batch.keys)) == (["clock"], 3)


def test_a_selection_brings_what_it_needs(study):
    workspace = open_workspace(study)
    assert select_steps(workspace, "stg_slides") == {
        "stg_slides",
        "raw_slides",
        "raw_exclusions",
        "raw_sample_handling",
    }
    assert "age_gaps" not in select_steps(workspace, "clock")
    assert {"age_gaps", "results", "cohort"} <= select_steps(workspace, "clock+")
    with pytest.raises(HistoError, match="No asset or group matches 'clok'"):
        select_steps(workspace, "clok")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"clock": {"fold": 3}}, "clock.fold"),
        ({"tiling": {"widths": [225]}}, "even number"),
        ({"inputs": {"slides": "."}}, "either slides or features"),
        ({"format_version": 2}, "format 2"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, words):
    feature_study(tmp_path / "study", n_donors=3)
    add_settings(tmp_path / "study", settings)
    with pytest.raises(HistoError, match=words):
        load_study(tmp_path / "study")
