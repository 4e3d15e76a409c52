"""Where a study stands."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from histo_assets.engine.step import STUDY, Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import first_few


@dataclass(frozen=True)
class Failure:
    asset: str
    partition: str
    reason: str


def progress(workspace: Workspace) -> pl.DataFrame:
    """For each asset, how many partitions are in each state."""
    rows = []
    for step in workspace.steps.values():
        counts = Counter(workspace.state(step, key) for key in workspace.keys(step.scope))
        rows.append(
            {"asset": step.name, "per": step.scope.name} | {state.value: counts[state] for state in State}
        )
    return pl.DataFrame(rows)


def in_brief(progress: pl.DataFrame) -> pl.DataFrame:
    """With the whole-study assets summed in one row, since there are dozens."""
    is_whole = pl.col("per") == STUDY.name
    whole = progress.filter(is_whole).select(
        pl.lit("tables and results").alias("asset"), pl.first("per"), pl.exclude("asset", "per").sum()
    )
    return pl.concat([progress.filter(~is_whole), whole])


def due_assets(workspace: Workspace) -> list[str]:
    """Those with a missing or stale partition. The stages of slides come first, as they take the time."""
    steps = sorted(workspace.steps.values(), key=lambda step: step.scope is STUDY)
    return [
        step.name
        for step in steps
        if any(
            workspace.state(step, key) in (State.MISSING, State.STALE) for key in workspace.keys(step.scope)
        )
    ]


def stale_keys(workspace: Workspace, step: Step) -> list[str]:
    """The partitions with a stored result that no longer follows from the study."""
    return [
        key
        for key in workspace.keys(step.scope)
        if workspace.state(step, key) in (State.STALE, State.WAITING)
        and (stamp := workspace.stamp(step, key))
        and not stamp.error
    ]


def failures(workspace: Workspace) -> list[Failure]:
    return [
        Failure(name, key, str(stamp.error))
        for name in workspace.steps
        for key, stamp in workspace.stamps(name, State.FAILED).items()
    ]


def obstacles(workspace: Workspace, names: Collection[str]) -> list[str]:
    """Why some of these steps were left undone, though nothing of their own failed."""
    steps = [step for step in workspace.steps.values() if step.name in names]
    lines = [line for step in steps if (line := step.obstacle(workspace))]
    if kept := {
        step.name: lapsed for step in steps if step.stem is not None and (lapsed := workspace.lapsed(step))
    }:
        causes = list(dict.fromkeys(name for lapsed in kept.values() for name in lapsed if name not in kept))
        lines.append(
            f"Kept as they were: {first_few(list(kept))}. They were made from {first_few(causes)}, "
            "now missing, stale or failed in whole or in part. To do without that, see docs/reliability.md."
        )
    for step in steps:
        keys = workspace.keys(step.scope) if step.is_scheduled else []
        if keys and (awaited := workspace.awaited(step, keys[0])):
            lines.append(f"{step.name} scored nothing: the study has no fresh {', '.join(awaited)}.")
    return lines


def failure_advice(workspace: Workspace) -> str:
    failed = [
        (s, stamp)
        for s in workspace.steps.values()
        for stamp in workspace.stamps(s.name, State.FAILED).values()
    ]
    # Only a fault of the slide itself has a status.
    if failed and all(not step.is_scheduled and "status" in stamp.details for step, stamp in failed):
        return "A failed slide stops only itself. Fix it, or list it under [exclude.slides] in study.toml."
    return "What depends on a failure waits for it. Fix the cause and run again: finished work is kept."


def notes(workspace: Workspace) -> list[str]:
    """What was matched, left out or found odd."""
    lines = [line for step in workspace.steps.values() for line in step.notes(workspace)]
    for step in workspace.steps.values():
        for stamp in workspace.stamps(step.name).values():
            lines += stamp.details.get("notes", [])
            for check in step.checks:
                if check.sql and (offenders := stamp.details["checks"][check.name]):
                    lines.append(f"{step.name}: {offenders:,} row(s) break the rule: {check.description}")
    return list(dict.fromkeys(lines))
