"""Build the partitions of one run, one after another."""

from collections.abc import Iterator, Sequence

from histo_assets.steps.building import Outcome, build
from histo_assets.steps.step import Step
from histo_assets.steps.workspace import Workspace


def build_batch(
    workspace: Workspace, steps: Sequence[Step], keys: Sequence[str], *, force: bool = False
) -> Iterator[list[Outcome]]:
    for key in keys:
        yield build(workspace, steps, key, force=force)
