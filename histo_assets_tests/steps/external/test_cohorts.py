import os
import shutil
import signal
import subprocess

import dagster as dg
import numpy as np
import polars as pl
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.defs.instance import dagster_home
from histo_assets.demo.external import write_other_scanner_slide
from histo_assets.demo.study import add_settings
from histo_assets.errors import HistoError
from histo_assets.steps.external.cohorts import study_cohorts
from histo_assets.steps.external.scoring import due_slides
from histo_assets.steps.graph import open_workspace
from histo_assets.steps.status import failures, notes
from histo_assets_tests.defs.serving import free_port, wait_for
from histo_assets_tests.support import HISTO, build_all

STEP = "cohorts/st_mary_s/slide_scores"


def configure(study, **settings):
    add_settings(study, {"cohorts": {"St. Mary's": settings}})


def due(study):
    workspace = open_workspace(study)
    return due_slides(workspace, *study_cohorts(workspace.study))


def run(study, check=True):
    """The slides that were scored, and every score so far."""
    built = build_all(study, "external", check)
    return [key for name, key in built if name == STEP], open_workspace(study).read_table("cohort_scores")


def test_only_new_slides_are_scored_and_earlier_scores_stay(study, slides, monkeypatch):
    shutil.copy(slides[0], study / "incoming" / "a.svs")
    scored, first = run(study)
    assert scored == ["a"]
    assert first.select("cohort", "is_tissue_matched").row(0) == ("St. Mary's", True)
    write_other_scanner_slide(study / "incoming" / "b.czi", 60, np.random.default_rng(0))
    assert run(study)[0] == ["b"]

    shutil.copy(slides[1], study / "incoming" / "a.svs")
    scored, scores = run(study)
    assert scored == ["a"]
    assert scores.filter(slide_id="a")["is_latest"].to_list() == [False, True]

    monkeypatch.delattr("histo_assets.api.tile_scoring.embed_tiles")
    (study / "ages.csv").write_text("slide_id,age\na,40\n")
    configure(study, metadata="ages.csv")
    scored, scores = run(study)
    assert not scored
    assert scores.filter(slide_id="a")["gap"].equals(scores.filter(slide_id="a")["predicted_age"] - 40)
    (study / "incoming" / "a.svs").touch()
    assert len(run(study)[1]) == 3

    (study / "incoming" / "b.czi").unlink()
    add_settings(study, {"clock": {"alpha": 500.0}})
    scored, scores = run(study)
    assert scored == ["a"]
    is_old = scores["clock_version"] == first["clock_version"][0]
    assert is_old.to_list() == [True, True, False, True]
    assert scores["predicted_age"][0] == first["predicted_age"][0]
    assert pl.read_csv(study / "cohorts" / "st_mary_s" / "scores.csv")["slide_id"].to_list() == ["a", "b"]


@pytest.mark.parametrize("suffix", [".svs", ".czi"])
def test_a_file_waits_while_it_is_fresh_or_incomplete(study, slides, tmp_path, suffix):
    write_other_scanner_slide(tmp_path / "whole.czi", 60, np.random.default_rng(0))
    whole = (slides[0] if suffix == ".svs" else tmp_path / "whole.czi").read_bytes()
    path = study / "incoming" / f"a{suffix}"
    for share in (0, 0.01, 0.5, 0.95):
        path.write_bytes(whole[: int(share * len(whole))])
        assert not due(study)
    path.write_bytes(whole)
    os.utime(path, (0, 0))
    assert due(study) == ["a"]
    configure(study, settle_seconds=600)
    assert not due(study)
    run(study)
    assert any("still being copied" in line for line in notes(open_workspace(study)))


def test_a_bad_slide_gets_a_row_and_is_not_tried_again(study, slides):
    (study / "incoming" / "bad.svs").write_text("These are notes, and no slide.")
    shutil.copy(slides[0], study / "incoming" / "good, too.svs")
    _, scores = run(study, check=False)
    assert scores["slide_id"].to_list() == ["bad", "good, too"]
    assert scores["status"][0] == "unsupported"
    assert scores["predicted_age"].is_null().to_list() == [True, False]
    assert not due(study)


def test_clock_files_pooled_clocks_maps_and_a_tolerance(study, slides):
    shutil.copy(study / "results" / "clocks" / "lung.clock", study / "theirs.clock")
    shutil.copy(slides[0], study / "incoming" / "a.svs")
    configure(study, clocks=["theirs.clock", "organ:Lung"], tissue="Skin", age_maps=True, tolerance=1.0)
    _, scores = run(study)
    assert scores["clock"].to_list() == ["organ:Lung", "theirs.clock"]
    assert scores["predicted_age"][0] == pytest.approx(scores["predicted_age"][1])
    assert scores.select("is_tissue_matched", "tolerance_years").unique().rows() == [(False, 1.0)]
    assert len(list((study / "artifacts" / STEP).glob("a.*.ages.geojson"))) == 2


def test_a_lost_folder_or_unknown_clock_is_named_and_harms_nothing_else(study, slides):
    shutil.copy(slides[0], study / "incoming" / "a.svs")
    run(study)
    configure(study, slides="unmounted")
    assert len(run(study)[1]) == 1
    assert any("unmounted does not exist" in line for line in notes(open_workspace(study)))
    configure(study, slides="incoming", clocks=["Lungs"])
    run(study, check=False)
    assert "no clock 'Lungs'. It has: Lung" in failures(open_workspace(study))[0].reason


@pytest.mark.parametrize("setting", [{"cron": "nightly"}, {"cron": "99 2 * * *"}, {"timezone": "Mars"}])
def test_a_bad_time_is_refused(study, setting):
    configure(study, **setting)
    with pytest.raises(HistoError, match="Mary"):
        build_definitions(study)


def slide_range(run):
    return tuple(run.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end"))


def test_the_daemon_scores_a_new_slide_once_and_lets_a_half_copied_one_wait(study, slides, tmp_path):
    configure(study, cron="* * * * *")
    build_all(study)
    scores, whole = study / "cohorts" / "st_mary_s" / "scores.csv", slides[1].read_bytes()
    with (
        dg.DagsterInstance.from_config(str(dagster_home(study))) as instance,
        (tmp_path / "ui.log").open("w") as log,
    ):
        command = [HISTO, "ui", study, "--port", str(free_port())]
        ui = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            shutil.copy(slides[0], study / "incoming" / "a.svs")
            (study / "incoming" / "b.svs").write_bytes(whole[: len(whole) // 2])
            wait_for(lambda: scores.exists() and ",Lung,a," in scores.read_text(), "the first score", 400)
        finally:
            os.killpg(ui.pid, signal.SIGKILL)
            ui.wait()
        (run,) = instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": "score_st_mary_s"}))
        assert run.is_success
        assert slide_range(run) == ("a", "a")

        # Later ticks are called directly, since each real one takes a minute.
        definitions = build_definitions(study)
        schedule = definitions.resolve_schedule_def("score_st_mary_s")

        def tick():
            with dg.build_schedule_context(instance, resources=definitions.resources) as context:
                return [slide_range(request) for request in schedule.evaluate_tick(context).run_requests]

        assert tick() == []
        (study / "incoming" / "b.svs").write_bytes(whole)
        assert tick() == [("b", "b")]
