"""An asset's checks: those that its step declares, and `up_to_date`."""

from collections.abc import Iterator

import dagster as dg

from histo_assets.engine.status import stale_keys
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import State, Workspace

UP_TO_DATE = "up_to_date"
"""To Dagster an asset stays materialised for good. This says when it is stale."""


def check_specs(step: Step, key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    descriptions = {check.name: check.description for check in step.checks}
    descriptions[UP_TO_DATE] = "No stored result was made from inputs or settings that have since changed."
    return [dg.AssetCheckSpec(name, asset=key, description=words) for name, words in descriptions.items()]


def check_results(workspace: Workspace, step: Step, key: dg.AssetKey) -> Iterator[dg.AssetCheckResult]:
    """Over all partitions. Only counts are reported, since the offending rows may be protected."""
    for check in step.checks:
        stamps = workspace.stamps(step.name) | workspace.stamps(step.name, State.FAILED)
        counts = {part: stamp.details.get("checks", {}).get(check.name) for part, stamp in stamps.items()}
        if known := {part: count for part, count in counts.items() if count is not None}:
            offending = [part for part, count in known.items() if part and count]
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=check.name,
                passed=not any(known.values()),
                severity=dg.AssetCheckSeverity.ERROR if check.is_blocking else dg.AssetCheckSeverity.WARN,
                metadata={"offending_rows": sum(known.values())}
                | ({"partitions": offending} if offending else {}),
            )


def freshness_result(workspace: Workspace, step: Step, key: dg.AssetKey) -> dg.AssetCheckResult:
    stale = stale_keys(workspace, step)
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=UP_TO_DATE,
        passed=not stale,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"stale results": len(stale)} | ({"first partitions": stale[:20]} if any(stale) else {}),
    )
