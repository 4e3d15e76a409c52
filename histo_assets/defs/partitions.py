"""Scopes as dynamic partitions."""

from collections.abc import Callable, Iterator, Sequence

import dagster as dg

from histo_assets.engine.planning import Batch
from histo_assets.engine.step import STUDY, WHOLE, Scope
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import first_few

_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def partitions_of(scope: Scope) -> dg.DynamicPartitionsDefinition | None:
    return None if scope is STUDY else dg.DynamicPartitionsDefinition(name=scope.name)


def partitioned_scopes(workspace: Workspace) -> list[Scope]:
    return list(dict.fromkeys(step.scope for step in workspace.steps.values() if step.scope is not STUDY))


def partition_changes(
    instance: dg.DagsterInstance, workspace: Workspace, scope: Scope
) -> tuple[list[str], list[str]]:
    """The keys to add, and the keys to delete."""
    known = dict.fromkeys(instance.get_dynamic_partitions(scope.name))
    present = dict.fromkeys(workspace.keys(scope) + scope.spare_keys(workspace))
    return [key for key in present if key not in known], [key for key in known if key not in present]


def key_ranges(
    instance: dg.DagsterInstance, batch: Batch, size: Callable[[], int] | None = None
) -> Iterator[list[str]]:
    """Split a batch into what one run can take: neighbours in the order of registration."""
    step = batch.steps[0]
    wanted, current = set(batch.keys), []
    for key in [WHOLE] if step.scope is STUDY else instance.get_dynamic_partitions(step.scope.name):
        if key in wanted:
            current.append(key)
        if current and (key not in wanted or len(current) >= (size() if size else step.batch_size)):
            yield current
            current = []
    if current:
        yield current


def range_tags(keys: Sequence[str]) -> dict[str, str]:
    return {} if keys[0] == WHOLE else dict(zip(_RANGE_TAGS, (keys[0], keys[-1]), strict=True))


def batch_tags(batch: Batch, keys: Sequence[str]) -> dict[str, str]:
    """Of a run of some of the batch's keys. The list of runs shows its assets by them."""
    return range_tags(keys) | {"histo/assets": first_few([step.name for step in batch.steps], 3)}
