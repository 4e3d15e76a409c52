import os
import shutil

import dagster as dg
import numpy as np
import polars as pl
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.defs.instance import dagster_home
from histo_assets.demo.external import write_other_scanner_slide
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.study import add_settings
from histo_assets.engine.status import failures, notes
from histo_assets.errors import HistoError
from histo_assets.external_cohorts.steps.cohorts import study_cohorts
from histo_assets.external_cohorts.steps.scoring import due_slides
from histo_assets.slides.writing import write_czi, write_picture_as_svs
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.defs.serving import dagster_ui, wait_for
from histo_assets_tests.slides.builders import pink
from histo_assets_tests.support import build_all, contents

pytestmark = pytest.mark.slow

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


def run_job(study):
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        job = build_definitions(study).resolve_job_def("score_cohorts")
        return job.execute_in_process(instance=instance, raise_on_error=False)


def test_only_new_slides_are_scored_and_earlier_scores_stay(study, slides, monkeypatch):
    shutil.copy(slides[0], study / "incoming" / "a.svs")
    scored, first = run(study)
    assert scored == ["a"]
    assert first.select("cohort", "is_tissue_matched").row(0) == ("St. Mary's", True)
    write_other_scanner_slide(study / "incoming" / "b.tif", 60, np.random.default_rng(0))
    assert run(study)[0] == ["b"]

    shutil.copy(slides[1], study / "incoming" / "a.svs")
    scored, scores = run(study)
    assert scored == ["a"]
    assert scores.filter(slide_id="a")["is_latest"].to_list() == [False, True]

    monkeypatch.delattr("histo_assets.external_cohorts.tile_scoring.embed_tiles")
    (study / "ages.csv").write_text("slide_id,age\na,40\n")
    configure(study, metadata="ages.csv")
    scored, scores = run(study)
    assert not scored
    assert scores.filter(slide_id="a")["gap"].equals(scores.filter(slide_id="a")["predicted_age"] - 40)
    (study / "incoming" / "a.svs").touch()
    assert len(run(study)[1]) == 3

    (study / "incoming" / "b.tif").unlink()
    add_settings(study, {"clock": {"alpha": 500.0}})
    scored, scores = run(study)
    assert scored == ["a"]
    is_old = scores["clock_version"] == first["clock_version"][0]
    assert is_old.to_list() == [True, True, False, True]
    assert scores["predicted_age"][0] == first["predicted_age"][0]
    assert pl.read_csv(study / "cohorts" / "st_mary_s" / "scores.csv")["slide_id"].to_list() == ["a", "b"]


@pytest.mark.parametrize("suffix", [".svs", ".czi"])
def test_a_file_waits_while_it_is_fresh_or_incomplete(study, slides, tmp_path, suffix):
    if suffix == ".czi":
        write_czi(tmp_path / "whole.czi", pink(1000, 1000), 0.5)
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
    before = contents(study / "cohorts")
    assert (
        "unmounted does not exist"
        in run_job(study).get_step_failure_events()[0].step_failure_data.error.message
    )
    assert contents(study / "cohorts") == before
    configure(study, slides="incoming", clocks=["Lungs"])
    run(study, check=False)
    assert "no clock 'Lungs'. It has: Lung" in failures(open_workspace(study))[0].reason


def test_the_job_names_a_half_copied_slide_as_waiting(study, slides):
    shutil.copy(slides[0], study / "incoming" / "a.svs")
    (study / "incoming" / "b.svs").write_bytes(slides[1].read_bytes()[:9000])
    (output,) = (event for event in run_job(study).all_events if event.is_successful_output)
    assert "still being copied: 1 (b)" in output.step_output_data.metadata["waiting"].value
    workspace = open_workspace(study)
    (shown,) = workspace.stamps(STEP)["a"].details["ages"]
    assert (
        shown["lower"] < shown["predicted_age"] == workspace.read_table("cohort_scores")["predicted_age"][0]
    )
    assert pl.read_csv(study / "cohorts" / "st_mary_s" / "scores.csv")["slide_id"].to_list() == ["a"]


@pytest.mark.parametrize("setting", [{"cron": "nightly"}, {"cron": "99 2 * * *"}, {"timezone": "Mars"}])
def test_a_bad_time_is_refused(study, setting):
    configure(study, **setting)
    with pytest.raises(HistoError, match="Mary"):
        build_definitions(study)


def test_the_schedule_alone_scores_a_large_delivery_and_then_a_replaced_slide_with_a_new_one(study, tmp_path):
    configure(study, cron="* * * * *")
    build_all(study)
    incoming, names = study / "incoming", [f"s{number:03}" for number in range(100)]

    def deliver(name, age):
        picture = paint_slide(TISSUES["Lung"], 20 + age / 3, 680, np.random.default_rng(age))
        write_picture_as_svs(tmp_path / "whole.svs", picture, MPP, downsamples=())
        return (tmp_path / "whole.svs").replace(incoming / f"{name}.svs")

    def ages():
        path = study / "cohorts" / "st_mary_s" / "scores.csv"
        return dict(pl.read_csv(path).select("slide_id", "predicted_age").rows()) if path.exists() else {}

    for age, name in enumerate(names):
        deliver(name, age)
    half = deliver("s050b", 50)
    os.truncate(half, half.stat().st_size // 2)
    with dagster_ui(study), dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        wait_for(lambda: len(ages()) == 100, "the first delivery", 600)
        first = ages()
        assert list(first) == names
        assert None not in first.values()

        # Far apart among the partitions, so that one tick needs several runs.
        for name, age in (("s003", 90), ("s050b", 50), ("new", 20)):
            deliver(name, age)
        wait_for(lambda: len(ages()) == 102 and ages()["s003"] != first["s003"], "the second delivery", 600)
        events = instance.fetch_materializations(dg.AssetKey.from_user_string(STEP), limit=1000).records
        runs = [instance.get_run_by_id(run_id) for run_id in {event.run_id for event in events}]
    assert ages() == first | {"s003": first["s090"], "s050b": first["s050"], "new": first["s020"]}
    assert {run.tags.get("dagster/schedule_name") for run in runs} == {"score_st_mary_s"}
    assert not any(run.is_failure for run in runs)
