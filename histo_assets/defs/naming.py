"""What Dagster calls a study's steps. A prefix keeps apart the studies that share one instance."""

from dataclasses import dataclass

import dagster as dg

from histo_assets.engine.step import STUDY, Scope

STUDY_TAG = "histo/study"


@dataclass(frozen=True)
class Naming:
    prefix: str = ""

    def key(self, step_name: str) -> dg.AssetKey:
        return dg.AssetKey([*filter(None, [self.prefix]), *step_name.split("/")])

    def step_name(self, key: dg.AssetKey) -> str:
        return "/".join(key.path[bool(self.prefix) :])

    def label(self, name: str) -> str:
        """For a sensor, a schedule or a set of partitions."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def partitions(self, scope: Scope) -> dg.DynamicPartitionsDefinition | None:
        return None if scope is STUDY else dg.DynamicPartitionsDefinition(name=self.label(scope.name))

    @property
    def tags(self) -> dict[str, str]:
        """Of every run that the study's own definitions launch."""
        return {STUDY_TAG: self.label("study")}

    def owns(self, run: dg.DagsterRun) -> bool:
        return self.tags.items() <= run.tags.items()
