"""Dagster cannot tell that a local run's process has died. A lock can: the system frees it."""

from contextlib import suppress
from pathlib import Path

import dagster as dg
from filelock import BaseFileLock, FileLock, Timeout

from histo_assets.defs.instance import UNFINISHED

_held: list[BaseFileLock] = []


def hold_until_exit(instance: dg.DagsterInstance, run_id: str) -> None:
    """Until exit, since a run is marked as ended only after its last step."""
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        # The sensor may not see this machine's locks. Such launchers watch their runs themselves.
        return
    path = _lock_file(instance, run_id)
    _held.append(lock := FileLock(path.with_suffix(".draft"), thread_local=False))
    lock.acquire()
    # So that it is never seen before it is held.
    Path(lock.lock_file).replace(path)


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        if (path := _lock_file(instance, run.run_id)).exists():
            with suppress(Timeout), FileLock(path).acquire(blocking=False):
                # It may have ended since it was listed.
                if (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
                    instance.report_run_failed(now, "Its process died. Finished work is kept.")


def _lock_file(instance: dg.DagsterInstance, run_id: str) -> Path:
    return Path(instance.storage_directory(), run_id, "alive.lock")
