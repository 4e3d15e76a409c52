"""Dagster's own buttons, in a browser and under the real daemon. One test, as each start is costly."""

import os
import signal
import subprocess
from contextlib import suppress

import dagster as dg
import pytest

from histo_assets.defs.instance import dagster_home
from histo_assets.defs.queueing import JOB_RUN_TAG
from histo_assets.demo.study import add_settings
from histo_assets.engine.drafts import claim
from histo_assets.store.digests import digest
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.defs.serving import browser_page, dagster_ui, statuses, wait_for
from histo_assets_tests.defs.test_ui import HOSTILE
from histo_assets_tests.stored.make import write_slides
from histo_assets_tests.support import build_all

pytestmark = pytest.mark.slow

SLIDES = [f"D{number:02}-lung" for number in range(12)]
Status = dg.DagsterRunStatus


@pytest.fixture
def study(tmp_path):
    write_slides(tmp_path / "slides").head(12).write_csv(tmp_path / "slides.csv")
    create_study(tmp_path, tmp_path / "slides.csv", tmp_path / "slides", encoder="resnet18")
    (tmp_path / "incoming").mkdir()
    cohort = {"slides": "incoming", "clocks": ["Lung"]}
    add_settings(tmp_path, {"tiling": {"widths": [224]}, "cohorts": {HOSTILE: cohort}})
    return tmp_path


@pytest.fixture
def instance(study):
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as opened:
        yield opened


def held_at(study, slide):
    """A run waits at this slide's mask."""
    return claim(study / "artifacts" / ".drafts", digest(["slide_mask", slide]))


def launch(page, url, job, recompute=False):
    page.goto(f"{url}/locations/histo_assets.definitions/jobs/{job}/playground")
    page.get_by_text("recompute").first.wait_for()
    if recompute:
        page.locator(".CodeMirror").first.evaluate(
            "({CodeMirror: editor}) => editor.setValue(editor.getValue().replace('false', 'true'))"
        )
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/**")
    return page.url.split("/runs/")[1].split("?")[0]


def batch_at_work(instance, job, n_done):
    wait_for(lambda: len(instance.get_materialized_partitions(dg.AssetKey("slide_mask"))) == n_done, "slides")
    started = dg.RunsFilter(statuses=[Status.STARTED], tags={JOB_RUN_TAG: job})
    (run,) = wait_for(lambda: instance.get_runs(started), "the batch")
    wait_for(lambda: instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_START), "its step")
    return run.run_id


def terminate(page, url, run_id):
    page.goto(f"{url}/runs/{run_id}")
    page.get_by_role("button", name="Terminate").click()
    page.get_by_role("dialog").get_by_role("button", name="Terminate 1 run").click()


def end_of(instance, run_id, seconds=300):
    wait_for(lambda: instance.get_run_by_id(run_id).is_finished, "the run's end", seconds)
    return instance.get_run_by_id(run_id).status


def hang_up_on(study):
    """As closing its terminal does."""
    listed = subprocess.check_output(["ps", "-eo", "pid="], text=True)
    for pid in map(int, listed.split()):
        with suppress(OSError):
            if os.path.realpath(f"/proc/{pid}/cwd") == str(study / ".dagster"):
                os.kill(pid, signal.SIGHUP)


def test_runs_can_be_stopped_run_again_and_killed_and_the_ui_follows_the_files(study, instance):
    build_all(study, "[c]ohort,tissues,donor_sources,cohort_*")
    with held_at(study, SLIDES[3]), dagster_ui(study) as url, browser_page() as page:
        batch = batch_at_work(instance, job := launch(page, url, "tile_slides"), n_done=3)
        page.get_by_text("slide_mask: 3 of 12 slide(s) done").first.wait_for()
        terminate(page, url, job)
        assert [end_of(instance, run) for run in (job, batch)] == [Status.CANCELED] * 2
        assert statuses(instance, "slide_mask", SLIDES) == dict.fromkeys(SLIDES[:3], "MATERIALIZED")

        batch = batch_at_work(instance, job := launch(page, url, "tile_slides"), n_done=3)
        terminate(page, url, batch)
        assert [end_of(instance, run) for run in (job, batch)] == [Status.FAILURE, Status.CANCELED]

        page.reload()
        page.get_by_role("button", name="Re-execute").first.click()
        page.wait_for_url(lambda address: batch not in address)
        page.goto("about:blank")
        again = batch_at_work(instance, job, n_done=3)
        hang_up_on(study)
    assert instance.get_run_by_id(again).status == Status.STARTED

    with dagster_ui(study) as url, browser_page() as page:
        assert end_of(instance, again, seconds=60) == Status.FAILURE
        assert end_of(instance, launch(page, url, "tile_slides")) == Status.SUCCESS
        page.get_by_text("Done. Computed: slide_mask (9), slide_tiles (12).").first.wait_for()
        assert statuses(instance, "slide_mask", SLIDES) == dict.fromkeys(SLIDES, "MATERIALIZED")

        assert end_of(instance, launch(page, url, "check_tables", recompute=True)) == Status.SUCCESS
        latest = instance.get_latest_materialization_event(dg.AssetKey("donors")).asset_materialization
        assert latest.metadata["recomputed"].value

        page.on("dialog", lambda _: pytest.fail("a name ran as a script"))
        scores = next(name for name in open_workspace(study).steps if name.endswith("/slide_scores"))
        page.goto(f"{url}/assets/{scores}")
        page.get_by_text(f"Each slide of the cohort {HOSTILE}").first.wait_for()

        def check_shows(words):
            page.goto(f"{url}/assets/slide_mask?view=checks")
            page.get_by_text("up_to_date").first.wait_for()
            page.wait_for_timeout(1500)
            return words in page.inner_text("body") and "Not evaluated" not in page.inner_text("body")

        wait_for(lambda: check_shows("Passed"), "the check to pass", 120)
        add_settings(study, {"clock": {"fold": 3}})
        wait_for(lambda: check_shows("clock.fold"), "the check to name the cause", 120)
