"""A slide that gets its process killed, as one too large for memory does, must not do so again."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NoReturn

from histo_assets.engine.artifacts import Stamp
from histo_assets.engine.building import Outcome, build
from histo_assets.engine.faults import plain_errors
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import SlideError, SlideStatus
from histo_assets.store.digests import digest
from histo_assets.studies.registry import workspace_of
from histo_assets.study import Study

_MOST_DEATHS = 4
"""In a container, the system may kill every process at once, so a process of its own protects nothing."""


def is_suspect(workspace: Workspace, steps: Sequence[Step], key: str) -> bool:
    """Whether a process has died on this slide. It may as well have been a power cut."""
    return _mark(workspace, steps, key).exists() and any(
        workspace.state(step, key) not in (State.FRESH, State.WAITING) for step in steps
    )


@contextmanager
def marked(workspace: Workspace, steps: Sequence[Step], key: str) -> Iterator[None]:
    """Only a death leaves the mark behind, a byte longer each time."""
    mark = _mark(workspace, steps, key)
    with plain_errors(workspace.study):
        workspace.prepare()
        mark.parent.mkdir(exist_ok=True)
        with mark.open("ab") as file:
            file.truncate(file.tell() + 1)
    try:
        yield
    finally:
        mark.unlink(missing_ok=True)


def build_apart(workspace: Workspace, steps: Sequence[Step], keys: list[str]) -> Iterator[list[Outcome]]:
    """In another process, so that a slide which kills it fails alone."""
    pool, names = None, [step.name for step in steps]
    try:
        for key in keys:
            pool = pool or ProcessPoolExecutor(1, mp_context=get_context("spawn"))
            results = None
            if (mark := _mark(workspace, steps, key)).exists() and mark.stat().st_size >= _MOST_DEATHS:
                mark.unlink()
            else:
                try:
                    with marked(workspace, steps, key):
                        results = pool.submit(_build_afresh, workspace.study, names, key).result()
                except BrokenProcessPool:
                    pool = None
            if results is None:
                # The mark stays, so that the next try is made apart too.
                mark.touch()
                yield build(workspace, [replace(step, build=_fail) for step in steps], key)
            else:
                workspace.look_again(steps, key)
                yield [Outcome(workspace.steps[name], key, *result) for name, result in results.items()]
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _build_afresh(study: Study, names: list[str], key: str) -> dict[str, tuple[Stamp, bool]]:
    workspace = workspace_of(study)
    outcomes = build(workspace, [workspace.steps[name] for name in names], key)
    return {outcome.step.name: (outcome.stamp, outcome.was_built) for outcome in outcomes}


def _fail(*_: Task) -> NoReturn:
    reason = "the process was killed each time it worked on this slide, most likely for want of memory"
    raise SlideError(SlideStatus.OUT_OF_MEMORY, reason)


def _mark(workspace: Workspace, steps: Sequence[Step], key: str) -> Path:
    return workspace.root / ".at_work" / digest([steps[0].shared_pass or steps[0].name, key])
