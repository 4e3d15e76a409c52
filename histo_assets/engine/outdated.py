"""Files for people must not outlive the step that made them, where they would pass for current."""

import shutil
from itertools import count
from pathlib import Path
from urllib.parse import quote, unquote

from histo_assets.engine.step import Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.store.atomic import write_text

OUTDATED_FOLDER = "outdated"
_NOTES_FOLDER = ".published"


def note_published(workspace: Workspace, step: Step) -> None:
    """Where the step keeps its files, for when study.toml no longer has the step."""
    if step.stem is not None:
        write_text(workspace.root / _NOTES_FOLDER / quote(step.name, safe=""), step.stem)


def set_aside_outdated(workspace: Workspace) -> list[str]:
    """Move the files of steps that are switched off. Returns where they were, within the study."""
    # The metadata switches analyses on, so while it cannot be read they only seem to be off.
    if workspace.state(workspace.steps["raw_slides"]) is not State.FRESH:
        return []
    moved, folder = [], workspace.study.folder
    for note in sorted((workspace.root / _NOTES_FOLDER).glob("[!.]*")):
        if (name := unquote(note.name)) not in workspace.steps:
            artifact = workspace.artifact(Step(name, "", "", lambda _: None, stem=note.read_text("utf-8")))
            assert artifact.published
            for file in artifact.published.own_files():
                shutil.move(folder / file, unused_place(folder, file))
                moved.append(file)
            artifact.published.record.unlink(missing_ok=True)
            artifact.forget()
            note.unlink(missing_ok=True)
    return moved


def unused_place(study: Path, file: str) -> Path:
    """For this file in `outdated/`, where nothing is ever overwritten."""
    path = study / OUTDATED_FOLDER / file
    path.parent.mkdir(parents=True, exist_ok=True)
    places = (path.with_stem(f"{path.stem}.{number}") if number > 1 else path for number in count(1))
    return next(place for place in places if not place.exists())
