"""The check `up_to_date`. To Dagster an asset stays materialised for good; this says when it is stale."""

import time

import dagster as dg

from histo_assets.defs.resources import StudyResource
from histo_assets.defs.ticks import RESTING, looking, read_cursor
from histo_assets.engine.status import stale_keys
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace

_COUNT = "stale results"


def freshness_key(step: Step) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(dg.AssetKey.from_user_string(step.name), "up_to_date")


def freshness_spec(step: Step) -> dg.AssetCheckSpec:
    key = freshness_key(step)
    words = "No stored result was made from inputs or settings that have since changed."
    return dg.AssetCheckSpec(key.name, asset=key.asset_key, description=words)


def freshness_result(workspace: Workspace, step: Step) -> dg.AssetCheckResult:
    stale, key = stale_keys(workspace, step), freshness_key(step)
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=not stale,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={_COUNT: len(stale)} | ({"first partitions": stale[:20]} if any(stale) else {}),
    )


@dg.sensor(minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
def flag_stale(context: dg.SensorEvaluationContext, study: StudyResource) -> dg.SensorResult | dg.SkipReason:
    """Keeps each asset's check `up_to_date` true to the files."""
    if time.time() < (cursor := read_cursor(context)).rest_until:
        return dg.SkipReason(RESTING)
    changes = []
    with looking(study, cursor) as workspace:
        for step in workspace.steps.values():
            record = context.instance.get_latest_asset_check_evaluation_record(freshness_key(step))
            shown = record and record.evaluation
            now = freshness_result(workspace, step)
            is_built = any(workspace.stamp(step, key) for key in workspace.keys(step.scope))
            # A run from the UI plans the check and leaves it to this sensor.
            if shown.metadata != now.metadata if isinstance(shown, dg.AssetCheckEvaluation) else is_built:
                key = freshness_key(step)
                changes.append(
                    dg.AssetCheckEvaluation(
                        key.asset_key, key.name, now.passed, now.metadata, severity=now.severity
                    )
                )
    return dg.SensorResult(asset_events=changes, cursor=cursor.model_dump_json())
