import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from histo_assets.engine.artifacts import Artifact, Stamp
from histo_assets.engine.drafts import claim, remove_abandoned
from histo_assets_tests.reliability.forked import Point
from histo_assets_tests.reliability.tiny import FEATURES, drafts, fresh, results, unsettled

pytestmark = pytest.mark.slow

# In the order in which a run reaches them: a phase, its kills, and how many of its kind may pass first.
PLAN = [
    ("first start", 5, 0),
    ("build raw_dbgap_values", 2, 0),
    ("build donors", 2, 0),
    ("build slide_mask", 4, 2),
    ("commit slide_mask", 3, 2),
    ("dagster", 3, 0),
    ("build slide_tiles", 3, 2),
    ("commit slide_tiles", 2, 2),
    ("conversion", 2, 0),
    ("saving the model", 1, 0),
    (f"build {FEATURES}", 4, 2),
    (f"commit {FEATURES}", 3, 2),
    ("build slide_features/*", 3, 0),
    ("build clock", 3, 0),
    ("commit clock", 1, 0),
    ("build age_gaps", 1, 0),
    ("build results", 3, 0),
    ("commit results", 1, 0),
    ("build warehouse", 3, 0),
    ("commit warehouse", 1, 0),
]
# A build's first kill comes at its end, which tells its length. These phases would be over by then.
LENGTHS = {"first start": 170, "conversion": 100, "dagster": 60, "commit": 40}


def test_seeded_kills_in_every_stage_lose_no_finished_work_and_change_no_result(undisturbed, tmp_path):
    site = undisturbed.copy_inputs(tmp_path / "site", tmp_path / "logs", warm=False)
    rng, n_kills, finished, most_drafts = random.Random(0), 0, {}, 0
    for phase, kills, most_skipped in PLAN:
        length = LENGTHS.get("commit" if phase.startswith("commit") else phase)
        for _ in range(kills):
            events = rng.randint(1, length) if length else float("inf")
            run = site.start(Point(phase, events, rng.randint(0, most_skipped))).wait()
            assert run.status == -signal.SIGKILL, f"{phase}: {run.output}"
            n_kills, length = n_kills + 1, length or run.landing["events"]
            now = fresh(site.study)
            assert finished.items() <= now.items(), f"finished work was lost or redone at {run.landing}"
            finished, most_drafts = now, max(most_drafts, len(drafts(site.study)))
    site.run()
    assert n_kills >= 50
    assert finished.items() <= fresh(site.study).items()
    assert not unsettled(site.study)
    assert results(site.study) == results(undisturbed.study)
    # One build's files and its claim.
    assert 0 < most_drafts <= 5
    assert not drafts(site.study)


class Stopped(BaseException):
    pass


def commit(artifact, files, stop_at=None):
    """Whether it got to the end before its `stop_at`-th line.

    In a thread of its own: stopped at the end of an `except` block, a thread handles that error for good.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_traced_commit, artifact, files, stop_at).result()


def _traced_commit(artifact, files, stop_at):
    lines = count(1)

    def trace(frame, event, _):
        if event == "line" and next(lines) == stop_at:
            raise Stopped
        return trace if frame.f_code.co_filename.endswith("engine/artifacts.py") else None

    own = {suffix: artifact.stamp_path.with_name(f"draft{suffix}") for suffix in files}
    for suffix, text in files.items():
        own[suffix].write_text(text)
    sys.settrace(trace)
    try:
        artifact.commit(Stamp(str(files), sizes={suffix: len(text) for suffix, text in files.items()}), own)
    except Stopped:
        return False
    finally:
        sys.settrace(None)
    return True


def test_a_commit_stopped_at_any_line_shows_no_mixture_and_leaves_no_stray_file(tmp_path):
    old, new, last = {".a": "old", ".b": "old"}, {".b": "new", ".c": "new"}, {".d": "end"}
    seen = set()
    for line in count(1):
        (folder := tmp_path / str(line) / "files").mkdir(parents=True)
        artifact = Artifact(f"{folder}/x", folder.with_name("x.stamp.json"))
        commit(artifact, old)
        is_done = commit(artifact, new, stop_at=line)
        stamp = artifact.read_stamp()
        if stamp:
            assert stamp.fingerprint == str(
                {path.suffix: path.read_text() for path in sorted(folder.iterdir())}
            )
        seen.add(stamp and stamp.fingerprint)
        commit(artifact, last)
        assert [path.name for path in folder.iterdir()] == ["x.d"]
        if is_done:
            break
    assert seen == {str(old), None, str(new)}
    assert sys.exception() is None


@pytest.mark.parametrize("damage", [b"", b"\0" * 90, b"\xff\xfe\xfd", b'{"format": "histo-as'])
def test_a_stamp_that_a_power_cut_damaged_counts_as_none(tmp_path, damage):
    artifact = Artifact(f"{tmp_path}/x", tmp_path / "x.stamp.json")
    commit(artifact, {".a": "old"})
    artifact.stamp_path.write_bytes(damage)
    assert artifact.read_stamp() is None
    commit(artifact, {".a": "new"})
    assert artifact.read_stamp()


def test_files_reach_the_disk_before_they_take_their_names(tmp_path, monkeypatch):
    artifact, flushed = Artifact(f"{tmp_path}/x", tmp_path / "x.stamp.json"), []
    monkeypatch.setattr("os.fsync", lambda _: flushed.append(list(tmp_path.glob("x.?"))))
    commit(artifact, {".a": "new", ".b": "new"})
    assert flushed == [[], []]


def test_the_drafts_of_a_living_build_are_left_alone(tmp_path):
    (tmp_path / "dead.claim").touch()
    with claim(tmp_path, "living"):
        (tmp_path / "draft.h5").touch()
        remove_abandoned(tmp_path)
        assert {path.name for path in tmp_path.iterdir()} == {"living.claim", "draft.h5"}
    remove_abandoned(tmp_path)
    assert not list(tmp_path.iterdir())
