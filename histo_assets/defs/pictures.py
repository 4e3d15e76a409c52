"""Which figures may enter Dagster's event log, and how."""

import base64
from pathlib import Path

import dagster as dg

from histo_assets.donors.steps import is_protected
from histo_assets.engine.building import Outcome
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.small_pictures import small_copy
from histo_assets.figures.style import ONE_FOR_EACH

MAX_BYTES = 500_000
"""Of the stored figures of one asset in one run."""
_SHARE_KEPT_FROM_SLIDES = 0.8
"""A study has thousands, so only a run's first few have their stored pictures shown."""


class Pictures:
    """For the outcomes of one asset in one run."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._room = workspace, MAX_BYTES

    def of(self, outcome: Outcome) -> dict[str, dg.MetadataValue]:
        """A stored figure that is protected or too large is named by its path."""
        step, artifact = outcome.step, self._workspace.artifact(outcome.step, outcome.key)
        if step.draw:
            is_shown = not outcome.stamp.error and self._may_show(step)
            return {"picture": _as_markdown(step.draw(self._workspace, outcome.key))} if is_shown else {}
        return {
            f"picture {Path('_' + suffix).stem.strip('_.')}".strip(): self._shown(step, artifact.path(suffix))
            for suffix in outcome.stamp.sizes
            if suffix.endswith(step.picture or (".svg", ".jpg", ".png"))
            and not suffix.startswith(ONE_FOR_EACH)
        }

    def _may_show(self, step: Step) -> bool:
        return not step.shows_donors or not is_protected(self._workspace)

    def _shown(self, step: Step, path: Path) -> dg.MetadataValue:
        is_vector = path.suffix == ".svg"
        if self._may_show(step) and (is_vector or self._room > MAX_BYTES * _SHARE_KEPT_FROM_SLIDES):
            shown = _as_markdown(path.read_bytes() if is_vector else small_copy(path))
            if len(shown.value or "") <= self._room:
                self._room -= len(shown.value or "")
                return shown
        return dg.MetadataValue.path(path)


def _as_markdown(data: bytes) -> dg.MarkdownMetadataValue:
    # As an image, an SVG file can neither run a script nor fetch anything.
    kind = "webp" if data.startswith(b"RIFF") else "svg+xml"
    return dg.MetadataValue.md(f"![picture](data:image/{kind};base64,{base64.b64encode(data).decode()})")
