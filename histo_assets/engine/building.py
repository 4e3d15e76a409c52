"""Build artifacts, unless they are fresh."""

from collections.abc import Sequence
from dataclasses import dataclass

from histo_assets.engine.artifacts import Stamp
from histo_assets.engine.drafts import claim, remove_abandoned
from histo_assets.engine.faults import failure_stamp, plain_errors
from histo_assets.engine.outdated import note_published
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import DiskFullError, HistoError, as_slide_fault, first_few
from histo_assets.store.digests import digest, file_digest


@dataclass(frozen=True)
class Outcome:
    step: Step
    key: str
    stamp: Stamp
    was_built: bool


def build(workspace: Workspace, steps: Sequence[Step], key: str, *, force: bool = False) -> list[Outcome]:
    """One partition of one step, or of the steps of a shared pass. A failure is an outcome too.

    A full disk is raised instead, since it would fail every other partition as well.
    """
    outcomes, due = [], []
    with plain_errors(workspace.study):
        for step in steps:
            if awaited := workspace.awaited(step, key):
                words = f"waits for {', '.join(awaited)}, which is missing, stale or failed"
                words = kept_for(lapsed) if (lapsed := workspace.lapsed(step)) else words
                outcomes.append(Outcome(step, key, Stamp("", error=words), was_built=False))
            elif (
                not force
                and workspace.state(step, key) is State.FRESH
                and (stamp := workspace.stamp(step, key))
            ):
                outcomes.append(Outcome(step, key, stamp, was_built=False))
            else:
                due.append(step)
        return outcomes + (_build_once(workspace, due, key, force=force) if due else [])


def kept_for(lapsed: list[str]) -> str:
    return (
        f"kept as it was, since it was made from {first_few(lapsed)}, now missing, stale or failed "
        "in whole or in part. `histo run` builds that first."
    )


def remove_abandoned_drafts(workspace: Workspace) -> None:
    """Killed workers leave their drafts behind."""
    workspace.prepare()
    remove_abandoned(workspace.drafts_folder)


def _build_once(workspace: Workspace, steps: list[Step], key: str, *, force: bool) -> list[Outcome]:
    """Of two runs that want one partition, the second waits and takes the first one's result."""
    # Taken first, so that an input which changes during the build leaves the result stale.
    fingerprints = {step.name: workspace.fingerprint(step, key) for step in steps}
    outcomes, tasks = [], []
    remove_abandoned_drafts(workspace)
    with claim(workspace.drafts_folder, digest([steps[0].shared_pass or steps[0].name, key])):
        for step in steps:
            stamp = None if force else workspace.artifact(step, key).read_stamp()
            if stamp and not stamp.error and stamp.fingerprint == fingerprints[step.name]:
                outcomes.append(Outcome(step, key, stamp, was_built=False))
            else:
                tasks.append(Task(workspace, step, key))
        try:
            return outcomes + (_build_due(workspace, tasks, fingerprints) if tasks else [])
        finally:
            for task in tasks:
                for draft in task.drafts.values():
                    draft.unlink(missing_ok=True)


def _build_due(workspace: Workspace, tasks: list[Task], fingerprints: dict[str, str]) -> list[Outcome]:
    # Judged while the drafts still take up their room.
    with plain_errors(workspace.study):
        outcomes, shared_error = [], _attempt(workspace, tasks)
        for task in tasks:
            step, key, fingerprint = task.step, task.key, fingerprints[task.step.name]
            if error := task.error or shared_error:
                stamp = failure_stamp(
                    error, fingerprint, task.details, workspace.artifact(step, key).last_stamp()
                )
            else:
                stamp = _stamp(task, fingerprint)
            # A forced rebuild that fails leaves the good result.
            if not (error and workspace.state(step, key) is State.FRESH):
                note_published(workspace, step)
                workspace.commit(step, key, stamp, {} if error else task.drafts)
            outcomes.append(Outcome(step, key, stamp, was_built=True))
        return outcomes


def _attempt(workspace: Workspace, tasks: list[Task]) -> HistoError | None:
    """One partition's fault must not strand its batch."""
    try:
        with plain_errors(workspace.study):
            _run_build(tasks)
            for task in tasks:
                if (artifact := workspace.artifact(task.step, task.key)).published:
                    artifact.published.check(map(artifact.published_name, task.drafts))
    except DiskFullError:
        raise
    except HistoError as error:
        return error
    return None


def _run_build(tasks: list[Task]) -> None:
    try:
        tasks[0].step.build(*tasks)
    except Exception as error:
        fault = as_slide_fault(error) if tasks[0].step.opens_a_slide else None
        if not fault or fault is error:
            raise
    else:
        return
    # Outside the handler, or its cause would mark it as a passing fault, to be tried again for ever.
    raise fault


def _stamp(task: Task, fingerprint: str) -> Stamp:
    return Stamp(
        fingerprint,
        digest=digest({suffix: file_digest(draft) for suffix, draft in task.drafts.items()}),
        parts=task.parts,
        sizes={suffix: draft.stat().st_size for suffix, draft in task.drafts.items()},
        details=task.details,
        sources=task.workspace.fresh_sources(task.step),
    )
