"""Dagster cannot tell that a local run's process has died. A lock can: the system frees it."""

import os
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import dagster as dg
from filelock import BaseFileLock, FileLock, Timeout

from histo_assets.defs.instance import UNFINISHED

_PROCESS_TAG = "histo/process"


def process_tag(instance: dg.DagsterInstance) -> dict[str, str]:
    """For a run that lives and dies with this process."""
    return {_PROCESS_TAG: Path(_held_until_exit(_locks(instance), os.getpid()).lock_file).stem}


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    for path in _locks(instance).glob("*.lock"):
        with suppress(Timeout), FileLock(path).acquire(blocking=False):
            for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags={_PROCESS_TAG: path.stem})):
                if not _has_its_parents_tag(instance, run):
                    instance.report_run_failed(run, "Its process died. Finished work is kept.")
            path.unlink(missing_ok=True)


def _has_its_parents_tag(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """As a run that is executed again does, until its own process starts."""
    parent = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
    return parent is not None and parent.tags.get(_PROCESS_TAG) == run.tags[_PROCESS_TAG]


@cache
def _held_until_exit(folder: Path, _process_id: int) -> BaseFileLock:
    """Until exit, since a run is marked as ended only after its last step."""
    (lock := FileLock(draft := folder / f"{uuid.uuid4().hex[:12]}.draft", thread_local=False)).acquire()
    # So that it is never seen before it is held.
    draft.replace(draft.with_suffix(".lock"))
    return lock


def _locks(instance: dg.DagsterInstance) -> Path:
    return Path(instance.storage_directory(), "histo-processes")
