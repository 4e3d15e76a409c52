"""The study, as a resource."""

from pathlib import Path

import dagster as dg

from histo_assets.steps.graph import open_workspace
from histo_assets.steps.workspace import Workspace


class StudyResource(dg.ConfigurableResource):
    folder: str

    def workspace(self) -> Workspace:
        """Reads study.toml afresh, so that a changed setting counts without a reload."""
        return open_workspace(Path(self.folder))
