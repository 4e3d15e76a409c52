"""A result is never replaced by an emptier one because its inputs are stale, unselected or out of reach."""

import shutil

import dagster as dg
import polars as pl
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.defs.running import run_study
from histo_assets.demo.study import add_settings
from histo_assets.engine.warehouse import query
from histo_assets.errors import HistoError
from histo_assets_tests.defs.test_definitions import tick
from histo_assets_tests.reliability.tiny import results
from histo_assets_tests.support import contents, feature_study, histo, histo_here

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reported(made_once):
    def make(folder):
        feature_study(folder, n_donors=15)
        assert not run_study(folder).failed

    return made_once("reported", make)


@pytest.fixture
def stale(reported, tmp_path):
    add_settings(shutil.copytree(reported, tmp_path / "study"), {"clock": {"seed": 3, "permutations": 30}})
    return tmp_path / "study"


def for_people(study):
    return contents(study / "results") | {"warehouse": (study / "warehouse.duckdb").read_bytes()}


def sizes(study):
    tables = query(study / "warehouse.duckdb", "SELECT table_name, estimated_size FROM duckdb_tables()")
    kept = ("slide_ages", "age_gaps", "clock_metrics")
    counts = {name: size if name in kept else None for name, size in tables.rows()}
    return sorted(contents(study / "results")), counts, len(pl.read_csv(study / "results" / "age_gaps.csv"))


@pytest.mark.parametrize("selection", ["results", "[r]esults", "report", "warehouse"])
def test_a_selection_first_builds_what_is_stale(reported, stale, selection):
    assert histo_here("run", stale, "--select", selection).exit_code == 0
    assert sizes(stale) == sizes(reported)
    assert for_people(stale) != for_people(reported)


def test_the_job_fit_clocks_does_too(reported, stale):
    with dg.DagsterInstance.from_config(str(stale / ".dagster")) as instance:
        assert (
            build_definitions(stale)
            .resolve_job_def("fit_clocks")
            .execute_in_process(instance=instance)
            .success
        )
    assert sizes(stale) == sizes(reported)
    assert pl.read_csv(stale / "results" / "metrics.csv")["permutation_p"].min() >= 1 / 31 - 1e-6


def test_an_asset_materialised_alone_touches_nothing_and_is_not_green(reported, stale):
    defs = build_definitions(stale)
    for name in ("results", "report", "warehouse"):
        run = dg.materialize(defs.assets, selection=name, resources=defs.resources, raise_on_error=False)
        assert "kept as it was" in run.get_step_failure_events()[0].step_failure_data.error.message
    with pytest.raises(HistoError, match="kept as it was"):
        histo_here("report", stale)
    assert for_people(stale) == for_people(reported)


@pytest.mark.parametrize("name", ["features.parquet", "metadata.csv"])
def test_an_input_that_is_out_of_reach_touches_nothing(reported, stale, name):
    (stale / "inputs" / name).unlink()
    run = histo("run", stale, check=False)
    assert (run.returncode, name in run.stderr) == (1, True), run.stderr
    assert for_people(stale) == for_people(reported)


@pytest.mark.parametrize("is_mount_point_left", [True, False])
def test_an_unmounted_folder_of_slides_stops_runs_and_sensors(undisturbed, finished, is_mount_point_left):
    study = finished.study
    away = (slides := study / "inputs" / "slides").rename(study / "away")
    if is_mount_point_left:
        slides.mkdir()
    run = finished.start().wait()
    assert (run.status, str(slides) in run.output) == (1, True), run.output
    defs = build_definitions(study)
    with dg.DagsterInstance.from_config(str(study / ".dagster")) as instance:
        for sensor in ("register_slides", "update_results", "process_slides"):
            assert str(slides) in tick(defs, sensor, instance, study).skip_message
    assert results(study) == results(undisturbed.study)

    away.replace(slides)
    assert "Nothing was recomputed" in finished.run().output


def test_most_slides_can_be_removed_on_purpose(finished):
    study, metadata = finished.study, finished.study / "inputs" / "metadata.csv"
    for slide in (study / "inputs" / "slides").glob("*-0226.svs"):
        slide.unlink()
    assert "delete their rows" in finished.start().wait().output
    pl.read_csv(metadata).filter(tissue="Liver").write_csv(metadata)
    finished.run()
    assert contents(study / "results" / "clocks").keys() == {"liver.clock"}
