"""Build artifacts, unless they are fresh."""

import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from histo_assets.errors import HistoError, SlideError
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import State, Workspace
from histo_assets.store.artifacts import Stamp
from histo_assets.store.digests import digest, file_digest

_ABANDONED_AFTER_S = 24 * 3600


@dataclass(frozen=True)
class Outcome:
    step: Step
    key: str
    stamp: Stamp
    was_built: bool


def build(workspace: Workspace, steps: Sequence[Step], key: str, *, force: bool = False) -> list[Outcome]:
    """One partition of one step, or of the steps of a shared pass. A failure is an outcome too."""
    outcomes, due = [], []
    for step in steps:
        if awaited := workspace.awaited(step, key):
            waiting = Stamp("", error=f"waits for {', '.join(awaited)}, which is missing, stale or failed")
            outcomes.append(Outcome(step, key, waiting, was_built=False))
        elif (
            not force and workspace.state(step, key) is State.FRESH and (stamp := workspace.stamp(step, key))
        ):
            outcomes.append(Outcome(step, key, stamp, was_built=False))
        else:
            due.append(Work(workspace, step, key))
    return outcomes + (_build_due(workspace, due) if due else [])


def _build_due(workspace: Workspace, works: list[Work]) -> list[Outcome]:
    # Taken first, so that an input which changes during the build leaves the result stale.
    fingerprints = [workspace.fingerprint(work.step, work.key) for work in works]
    outcomes = []
    try:
        error = _attempt(workspace, works)
        for work, fingerprint in zip(works, fingerprints, strict=True):
            stamp = Stamp(fingerprint, facts=work.facts, error=error) if error else _stamp(work, fingerprint)
            workspace.commit(work.step, work.key, stamp, {} if error else work.drafts)
            outcomes.append(Outcome(work.step, work.key, stamp, was_built=True))
    finally:
        for work in works:
            for draft in work.drafts.values():
                draft.unlink(missing_ok=True)
    return outcomes


def _attempt(workspace: Workspace, works: list[Work]) -> str | None:
    try:
        works[0].step.build(*works)
    except SlideError as error:
        for work in works:
            work.facts["status"] = error.status.value
        return str(error)
    except (HistoError, OSError) as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 (one partition's fault must not strand its batch)
        frames = traceback.extract_tb(error.__traceback__)[1:]
        ours = [frame for frame in frames if "histo_assets" in frame.filename]
        where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in ours)
        # Libraries quote the values they choke on, and these may be protected.
        detail = "" if workspace.study.inputs.dbgap_phenotypes else f": {error}"
        return f"unexpected {type(error).__name__}{detail} (at {where})"
    return None


def _stamp(work: Work, fingerprint: str) -> Stamp:
    return Stamp(
        fingerprint,
        digest=digest({suffix: file_digest(draft) for suffix, draft in work.drafts.items()}),
        parts=work.parts,
        sizes={suffix: draft.stat().st_size for suffix, draft in work.drafts.items()},
        facts=work.facts,
    )


def remove_abandoned_drafts(workspace: Workspace) -> None:
    """Killed workers leave their drafts behind."""
    for draft in workspace.drafts_folder.iterdir():
        if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_S:
            draft.unlink(missing_ok=True)
