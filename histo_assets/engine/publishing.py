"""A study's folder is the user's too. Which of its files are ours?"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from histo_assets.engine.artifacts import Artifact
from histo_assets.engine.step import Step
from histo_assets.errors import HistoError
from histo_assets.store.outputs import OutputSet

if TYPE_CHECKING:
    from histo_assets.study import Study

_RECORDS = ".written"
"""Outside `artifacts/`, which may be deleted while the results stay."""


def published(study: Study, step: Step, artifact: Artifact) -> Artifact:
    """The artifact of a step with a stem."""
    plain = replace(artifact, stem=f"{study.folder}/{step.stem}")
    outputs = OutputSet(
        study.folder,
        study.folder / _RECORDS / f"{quote(step.name, safe='')}.json",
        recognise=lambda: [f"{step.stem}{suffix}" for suffix in plain.unchanged_suffixes()],
        inputs=study.input_files(),
        is_private=True,
        may_be_edited=step.keeps_edits,
    )
    return replace(plain, published=outputs)


def refuse_foreign_artifacts(root: Path) -> None:
    """Once a study has written there, all of `artifacts/` is the study's."""
    names = {path.name for path in root.glob("*")}
    is_ours = names & {".drafts", ".digests"} or any(name.endswith(".stamp.json") for name in names)
    if root.is_file() or (names and not is_ours):
        raise HistoError(f"{root} is yours, and a study needs that name. Rename it, or use another folder.")
