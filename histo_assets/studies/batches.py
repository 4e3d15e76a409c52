"""Build the partitions of one run, one after another."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext

from histo_assets.engine.building import Outcome, build
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.studies.isolation import build_apart, is_suspect, marked


def build_batch(
    workspace: Workspace, steps: Sequence[Step], keys: Sequence[str], *, force: bool = False
) -> Iterator[list[Outcome]]:
    may_kill = steps[0].opens_a_slide
    suspects = [key for key in keys if may_kill and is_suspect(workspace, steps, key)]
    with closing(
        staged(workspace, steps, [key for key in keys if key not in suspects], force=force)
    ) as windows:
        for window in windows:
            for key in window:
                with marked(workspace, steps, key) if may_kill else nullcontext():
                    outcomes = build(workspace, steps, key, force=force)
                # What this run did not build, another may have.
                workspace.look_again([outcome.step for outcome in outcomes if not outcome.was_built], key)
                yield outcomes
    # Last, so that the others are done whatever happens.
    yield from build_apart(workspace, steps, suspects)


def staged(
    workspace: Workspace, steps: Sequence[Step], keys: Sequence[str], *, force: bool = False
) -> Generator[list[str]]:
    """All the keys, in windows. Remote slides that these steps must read are on disk during theirs."""
    inputs, readers = workspace.inputs, [step for step in steps if step.reads_slide]
    idle = {State.WAITING} if force else {State.WAITING, State.FRESH}
    needed = {
        key: remote
        for key, remote in (inputs.remote_slides(keys) if readers else {}).items()
        if not inputs.scratch.holds(remote) and any(workspace.state(s, key) not in idle for s in readers)
    }
    if at_hand := [key for key in keys if key not in needed]:
        yield at_hand
    with closing(inputs.scratch.windows(needed)) as windows:
        for window in windows:
            for key in window:
                inputs.forget_slide(key)
                workspace.look_again(
                    [s for s in workspace.steps.values() if s.scope is readers[0].scope], key
                )
            yield window
