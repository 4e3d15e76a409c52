"""Which figures may enter Dagster's event log, and how."""

import base64
import io
from pathlib import Path

import dagster as dg

from histo_assets.donors.steps import is_protected
from histo_assets.engine.building import Outcome
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace

MAX_BYTES = 500_000
"""Of all the pictures of one asset in one run."""

_OF_SLIDES = (".jpg", ".png")
_SLIDE_PX = 640


class Pictures:
    """For the outcomes of one asset in one run. Of slides, only the first has its picture."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._room, self._first_slide = workspace, MAX_BYTES, ""

    def of(self, outcome: Outcome) -> dict[str, dg.MetadataValue]:
        """A figure that is protected or too large is named by its path."""
        found: dict[str, dg.MetadataValue] = {}
        artifact = self._workspace.artifact(outcome.step, outcome.key)
        for suffix in outcome.stamp.sizes:
            if suffix != (outcome.step.picture or suffix):
                continue
            if suffix.endswith(_OF_SLIDES):
                self._first_slide = self._first_slide or outcome.key
                if outcome.key != self._first_slide:
                    continue
            elif not suffix.endswith(".svg"):
                continue
            label = f"picture {Path('_' + suffix).stem.strip('_.')}".strip()
            found[label] = self._shown(outcome.step, artifact.path(suffix))
        step = outcome.step
        if step.draw and not outcome.stamp.error and self._may_show(step):
            found["picture"] = _as_markdown("svg+xml", step.draw(self._workspace, outcome.key))
        return found

    def _may_show(self, step: Step) -> bool:
        return not step.shows_donors or not is_protected(self._workspace)

    def _shown(self, step: Step, path: Path) -> dg.MetadataValue:
        if self._may_show(step):
            kind, data = ("svg+xml", path.read_bytes()) if path.suffix == ".svg" else ("jpeg", _small(path))
            if len((shown := _as_markdown(kind, data)).value or "") <= self._room:
                self._room -= len(shown.value or "")
                return shown
        return dg.MetadataValue.path(path)


def _as_markdown(kind: str, data: bytes) -> dg.MarkdownMetadataValue:
    # As an image, an SVG file can neither run a script nor fetch anything.
    return dg.MetadataValue.md(f"![picture](data:image/{kind};base64,{base64.b64encode(data).decode()})")


def _small(path: Path) -> bytes:
    from PIL import Image

    with Image.open(path) as image, io.BytesIO() as buffer:
        image.thumbnail((_SLIDE_PX, _SLIDE_PX))
        image.convert("RGB").save(buffer, "JPEG", quality=70)
        return buffer.getvalue()
