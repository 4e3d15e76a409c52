import subprocess
from functools import partial

import pytest

from histo_assets_tests.conftest import require
from histo_assets_tests.reliability.forked import Point, fill_disk
from histo_assets_tests.reliability.tiny import FEATURES, drafts, fresh, results, unsettled

pytestmark = pytest.mark.slow

# Where the disk fills, and the room that is left then.
PLAN = [
    (Point("first start", 10), 0),
    (Point("dagster", 20), 0),
    (Point("build slide_mask", 1, skip=3), 4096),
    (Point("commit slide_tiles", 1, skip=3), 0),
    (Point("conversion", 1), 300_000),
    (Point(f"build {FEATURES}", 1, skip=3), 4096),
    (Point("build slide_features/*", 1), 8192),
    (Point("build results", 1), 4096),
    (Point("build warehouse", 1), 300_000),
]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=False)
    require(mounting.returncode == 0, "needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_stops_the_run_in_plain_words_and_costs_nothing(undisturbed, small_disk, tmp_path):
    site = undisturbed.copy_inputs(small_disk / "site", tmp_path / "logs", warm=False)
    ballast, finished = small_disk / "ballast", {}
    for point, room in PLAN:
        run = site.start(point, partial(fill_disk, ballast, room)).wait()
        assert run.landing, point
        assert run.status == 1, (point, run.output)
        assert "is full. Free some space" in run.output.splitlines()[-1], (point, run.output)
        ballast.unlink()
        now = fresh(site.study)
        assert finished.items() <= now.items()
        assert "failed" not in unsettled(site.study).values(), point
        finished = now

    # A killed run's draft is all that fills the disk.
    fill_disk(site.study / "artifacts" / ".drafts" / "abandoned.h5")
    assert "warehouse" in site.start(command=["status"]).wait().output
    site.run()
    assert finished.items() <= fresh(site.study).items()
    assert results(site.study) == results(undisturbed.study)
    assert not drafts(site.study)
