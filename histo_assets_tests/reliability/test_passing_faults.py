import errno
import os
import sys
import time
from dataclasses import replace
from functools import partial

import dagster as dg
import numpy as np
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.demo.study import add_settings
from histo_assets.engine.building import build
from histo_assets.engine.status import failures
from histo_assets.engine.workspace import State
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.defs.test_definitions import tick
from histo_assets_tests.reliability.forked import Point, Run, fail_with, kill
from histo_assets_tests.reliability.tiny import ENCODER, FEATURES, LUNG_SLIDE, fresh, results

pytestmark = pytest.mark.slow

DIE_ON_OPENING = """
import os, sys
sys.addaudithook(lambda kind, at: kind == "open" and str(at[0]).endswith(%r) and os.kill(os.getpid(), 9))
"""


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
    ],
)
def test_the_machines_fault_is_not_the_slides(finished, monkeypatch, target, fault, words):
    (finished.study / "artifacts" / "slide_mask" / f"{LUNG_SLIDE}.geojson").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(target, lambda *_, **__: fault())
        first, second = build_mask(finished.study), build_mask(finished.study)
    assert words in first.error
    assert "status" not in first.details
    assert not first.is_retry_due
    assert second.retry_at - first.retry_at >= 180
    assert not build_mask(finished.study).error


def test_a_truncated_slide_is_its_own_fault(finished):
    os.truncate(finished.study / "inputs" / "slides" / f"{LUNG_SLIDE}.svs", 9000)
    stamp = build_mask(finished.study)
    assert (stamp.details["status"], stamp.retry_at) == ("truncated", None)


def n_runs_asked_for(study, monkeypatch, at):
    defs = build_definitions(study)
    with dg.DagsterInstance.from_config(str(study / ".dagster")) as instance, monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: at)
        return len(tick(defs, "process_slides", instance, study).run_requests)


def test_the_machines_fault_is_tried_again_later(finished, monkeypatch):
    study = finished.study
    (study / "artifacts" / FEATURES / f"{LUNG_SLIDE}.h5").unlink()
    assert finished.start(Point(f"build {FEATURES}", 30), failing(errno.EIO)).wait().status == 1
    workspace = open_workspace(study)
    retry_at = workspace.stamp(workspace.steps[FEATURES], LUNG_SLIDE).retry_at
    assert [n_runs_asked_for(study, monkeypatch, retry_at + seconds) for seconds in (-1, 1)] == [0, 1]


def test_a_slide_that_runs_out_of_memory_fails_alone_and_once(undisturbed, finished, monkeypatch):
    study = finished.study
    for slide in ("DEMO-001-0226", LUNG_SLIDE):
        (study / "artifacts" / FEATURES / f"{slide}.h5").unlink()
    run = finished.start(Point(f"build {FEATURES}", 30, skip=1), run_out_of_memory).wait()
    assert (run.status, "out_of_memory" in run.output) == (1, True), run.output
    assert [failure.partition for failure in failures(open_workspace(study))] == [LUNG_SLIDE]
    assert not n_runs_asked_for(study, monkeypatch, time.time() + 10**7)
    finished.run()
    assert results(study) == results(undisturbed.study)


def test_a_slide_that_kills_its_process_fails_alone_in_the_next_run(finished):
    study = finished.study
    for slide in (LUNG_SLIDE, "DEMO-003-0226"):
        (study / "artifacts" / "slide_mask" / f"{slide}.geojson").unlink()
    assert finished.start(Point("build slide_mask", 5), kill).wait().status < 0

    # Every Python that starts from here on dies as it opens that slide.
    (hook := finished.logs / "hook").mkdir()
    (hook / "sitecustomize.py").write_text(DIE_ON_OPENING % f"{LUNG_SLIDE}.svs")
    environment = finished.environment | {"PYTHONPATH": os.pathsep.join([str(hook), *sys.path])}
    run = Run(["run", study, "--select", "slide_mask"], environment, finished.logs / "last.log").wait()
    assert (run.status, "out_of_memory" in run.output) == (1, True), run.output
    assert [failure.partition for failure in failures(open_workspace(study))] == [LUNG_SLIDE]
    assert ("slide_mask", "DEMO-003-0226") in fresh(study)


def test_an_encoder_that_cannot_load_fails_alone(undisturbed, finished):
    study = finished.study
    (study / "artifacts" / FEATURES / f"{LUNG_SLIDE}.h5").unlink()
    add_settings(study, {"embedding": {"encoders": [ENCODER, "no_such_net"]}})
    run = finished.start().wait()
    assert run.status == 1
    assert {failure.asset for failure in failures(open_workspace(study))} == {"features/no_such_net"}
    assert run.output.count("Failed") == 1, run.output
    assert (FEATURES, LUNG_SLIDE) in fresh(study)
    assert results(study)["results/metrics.csv"] == results(undisturbed.study)["results/metrics.csv"]


def test_a_forced_rebuild_that_fails_leaves_the_good_result(finished):
    workspace = open_workspace(finished.study)
    step = replace(workspace.steps["clock"], build=lambda _: run_out_of_memory())
    assert build(workspace, [step], "lung", force=True)[0].stamp.error
    assert open_workspace(finished.study).state(step, "lung") is State.FRESH
