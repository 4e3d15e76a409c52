"""Files for people must not outlive the step that made them, where they would pass for current."""

from pathlib import Path
from urllib.parse import quote, unquote

from histo_assets.steps.step import WHOLE, Step
from histo_assets.steps.workspace import State, Workspace
from histo_assets.store.atomic import write_text

OUTDATED_FOLDER = "outdated"
_NOTES_FOLDER = ".published"


def note_published(workspace: Workspace, step: Step) -> None:
    """Where the step keeps its files, for when study.toml no longer has the step."""
    if step.stem is not None:
        write_text(workspace.root / _NOTES_FOLDER / quote(step.name, safe=""), step.stem)


def set_aside_outdated(workspace: Workspace) -> list[Path]:
    """Move the files of steps that are switched off, or cut off by a failure. Returns where they were."""
    moved, folder = [], workspace.study.folder
    for note in sorted((workspace.root / _NOTES_FOLDER).glob("[!.]*")):
        name, stem = unquote(note.name), note.read_text(encoding="utf-8")
        step = workspace.steps.get(name)
        # A step that itself failed has no files, and its stamp holds the reason.
        if not step or (workspace.state(step) is State.WAITING and not _may_come(workspace, step, WHOLE)):
            artifact = workspace.artifact(Step(name, "", "", build=lambda _: None, stem=stem))
            moved += artifact.move_files(f"{folder}/{OUTDATED_FOLDER}/{stem}")
    return moved


def _may_come(workspace: Workspace, step: Step, key: str) -> bool:
    """False if it failed, or waits for something that failed or has no partitions left."""
    if (state := workspace.state(step, key)) is not State.WAITING:
        return state is not State.FAILED
    return all(
        _may_offer(workspace, workspace.steps[name], step, key) for name in workspace.awaited(step, key)
    )


def _may_offer(workspace: Workspace, dep: Step, step: Step, key: str) -> bool:
    if dep.scope is step.scope:
        return _may_come(workspace, dep, key)
    return workspace.remember(
        ("may offer", dep.name),
        lambda: any(_may_come(workspace, dep, own) for own in workspace.keys(dep.scope)),
    )
