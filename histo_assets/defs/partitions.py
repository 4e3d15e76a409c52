"""Scopes as dynamic partitions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from histo_assets.defs.naming import Naming
from histo_assets.engine.planning import Batch
from histo_assets.engine.step import STUDY, WHOLE, Scope
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.study import STUDY_FILE

_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def partitioned_scopes(workspace: Workspace) -> list[Scope]:
    return list(dict.fromkeys(step.scope for step in workspace.steps.values() if step.scope is not STUDY))


@dataclass(frozen=True)
class Partitions:
    """One study's, as an instance knows them."""

    instance: dg.DagsterInstance
    naming: Naming

    def changes(self, workspace: Workspace, scope: Scope) -> tuple[list[str], list[str]]:
        """The keys to add, and the keys to delete."""
        self._claim(workspace.study.folder)
        known = dict.fromkeys(self._keys(scope))
        present = dict.fromkeys(workspace.keys(scope) + scope.spare_keys(workspace))
        return [key for key in present if key not in known], [key for key in known if key not in present]

    def register(self, workspace: Workspace, scopes: Sequence[Scope]) -> None:
        for scope in scopes:
            new, gone = self.changes(workspace, scope)
            if new:
                self.instance.add_dynamic_partitions(self.naming.label(scope.name), new)
            for key in gone:
                self.instance.delete_dynamic_partition(self.naming.label(scope.name), key)

    def ranges(self, batch: Batch, size: Callable[[], int] | None = None) -> Iterator[list[str]]:
        """Split a batch into what one run can take: neighbours in the order of registration."""
        step = batch.steps[0]
        wanted, current = set(batch.keys), []
        for key in self._keys(step.scope):
            if key in wanted:
                current.append(key)
            if current and (key not in wanted or len(current) >= (size() if size else step.batch_size)):
                yield current
                current = []
        if current:
            yield current

    def run_tags(self, batch: Batch, keys: Sequence[str]) -> dict[str, str]:
        """Of a run of some of the batch's keys. The list of runs shows its assets by them."""
        ends = {} if keys[0] == WHOLE else dict(zip(_RANGE_TAGS, (keys[0], keys[-1]), strict=True))
        return ends | self.naming.tags | {"histo/assets": first_few([step.name for step in batch.steps], 3)}

    def _keys(self, scope: Scope) -> Sequence[str]:
        if scope is STUDY:
            return [WHOLE]
        return self.instance.get_dynamic_partitions(self.naming.label(scope.name))

    def _claim(self, folder: Path) -> None:
        """Two studies under one prefix would each delete the other's partitions."""
        if Path(self.instance.storage_directory()).resolve().is_relative_to(folder):
            return
        name, ours = self.naming.label("histo_study_folder"), bytes(folder).hex()
        if ours not in (claims := self.instance.get_dynamic_partitions(name)):
            for other in (Path(bytes.fromhex(claim).decode(errors="replace")) for claim in claims):
                if (other / STUDY_FILE).exists():
                    raise HistoError(
                        f"This Dagster instance serves {other} under the same names. Give each study a "
                        "prefix of its own: see docs/ui.md."
                    )
            self.instance.add_dynamic_partitions(name, [ours])
