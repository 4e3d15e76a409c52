"""The study, as a resource, with the settings that one run may change in the Launchpad."""

from pathlib import Path
from typing import Literal

import dagster as dg
from pydantic import Field

from histo_assets.defs.naming import Naming
from histo_assets.engine.workspace import Workspace
from histo_assets.studies.registry import workspace_of
from histo_assets.study import load_study

_AS_IN_STUDY = "study"


class StudyResource(dg.ConfigurableResource):
    """Settings of this run. Whatever changes the meaning of a result is in study.toml."""

    # Not config: a browser keeps its Launchpad, and would aim the next study's runs at this one.
    folder: dg.ResourceDependency[str]
    prefix: dg.ResourceDependency[str] = ""  # type: ignore[assignment]
    device: Literal["study", "auto", "cpu", "cuda"] = Field(
        default="study", description="Where models run. `study` follows study.toml."
    )
    precision: Literal["study", "auto", "fp32", "bf16"] = Field(
        default="study", description="The number format of models. `study` follows study.toml."
    )
    recompute: bool = Field(default=False, description="Build fresh results again, too.")

    @property
    def naming(self) -> Naming:
        return Naming(self.prefix)

    def workspace(self) -> Workspace:
        """Reads study.toml afresh, so that a changed setting counts without a reload."""
        study = load_study(Path(self.folder))
        chosen = {"device": self.device, "precision": self.precision}
        changes = {name: value for name, value in chosen.items() if value != _AS_IN_STUDY}
        study = study.model_copy(update={"embedding": study.embedding.model_copy(update=changes)})
        return workspace_of(study)
