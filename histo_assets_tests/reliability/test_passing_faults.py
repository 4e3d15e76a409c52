import errno
import os
from dataclasses import replace
from functools import partial

import dagster as dg
import numpy as np
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.steps.building import build
from histo_assets.steps.graph import open_workspace
from histo_assets.steps.workspace import State
from histo_assets_tests.defs.test_definitions import tick
from histo_assets_tests.reliability.forked import Point, fail_with
from histo_assets_tests.reliability.tiny import FEATURES, LUNG_SLIDE, results


def failing(code):
    return partial(fail_with, OSError(code, os.strerror(code)))


def run_out_of_memory():
    np.empty(2**55)


def build_mask(study):
    workspace = open_workspace(study)
    return build(workspace, [workspace.steps["slide_mask"]], LUNG_SLIDE)[0].stamp


@pytest.mark.parametrize(
    ("target", "fault", "words"),
    [
        ("os.pread", failing(errno.EIO), "Input/output error"),
        ("tifffile.TiffFile", failing(errno.ESTALE), "Stale file handle"),
        ("tifffile.TiffFile", failing(errno.EACCES), "Permission denied"),
        ("tifffile.TiffFile", run_out_of_memory, "Out of memory"),
    ],
)
def test_the_machines_fault_is_not_the_slides(finished, monkeypatch, target, fault, words):
    (finished.study / "artifacts" / "slide_mask" / f"{LUNG_SLIDE}.geojson").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(target, lambda *_, **__: fault())
        first, second = build_mask(finished.study), build_mask(finished.study)
    assert words in first.error
    assert "status" not in first.facts
    assert not first.is_retry_due
    assert second.retry_at - first.retry_at >= 180
    assert not build_mask(finished.study).error


def test_a_truncated_slide_is_its_own_fault(finished):
    os.truncate(finished.study / "inputs" / "slides" / f"{LUNG_SLIDE}.svs", 9000)
    stamp = build_mask(finished.study)
    assert (stamp.facts["status"], stamp.retry_at) == ("truncated", None)


def test_a_slide_that_ran_out_of_memory_is_tried_again_later(undisturbed, finished, monkeypatch):
    study = finished.study
    (study / "artifacts" / FEATURES / f"{LUNG_SLIDE}.h5").unlink()
    run = finished.start(Point(f"build {FEATURES}", 30), run_out_of_memory).wait()
    assert (run.status, "Out of memory" in run.output) == (1, True), run.output

    defs, workspace = build_definitions(study), open_workspace(study)
    retry_at = workspace.stamp(workspace.steps[FEATURES], LUNG_SLIDE).retry_at
    with dg.DagsterInstance.from_config(str(study / ".dagster")) as instance:
        for seconds, n_runs in ((-1, 0), (1, 1)):
            with monkeypatch.context() as patch:
                patch.setattr("time.time", lambda seconds=seconds: retry_at + seconds)
                assert len(tick(defs, "process_slides", instance, study).run_requests) == n_runs
    finished.run()
    assert results(study) == results(undisturbed.study)


def test_a_forced_rebuild_that_fails_leaves_the_good_result(finished):
    workspace = open_workspace(finished.study)
    step = replace(workspace.steps["clock"], build=lambda _: run_out_of_memory())
    assert build(workspace, [step], "lung", force=True)[0].stamp.error
    assert open_workspace(finished.study).state(step, "lung") is State.FRESH
