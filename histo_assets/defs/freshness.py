"""The check `up_to_date`. To Dagster an asset stays materialised for good; this says when it is stale."""

import time

import dagster as dg

from histo_assets.defs.resources import StudyResource
from histo_assets.defs.ticks import RESTING, looking, read_cursor
from histo_assets.engine.status import stale_keys
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError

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


def stale_sensor(steps: list[Step]) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
    def flag_stale(
        context: dg.SensorEvaluationContext, study: StudyResource
    ) -> dg.SensorResult | dg.SkipReason:
        """Keeps each asset's check `up_to_date` true to the files."""
        if time.time() < (cursor := read_cursor(context)).rest_until:
            return dg.SkipReason(RESTING)
        try:
            with looking(study, cursor) as workspace:
                declared = (workspace.steps[step.name] for step in steps if step.name in workspace.steps)
                results = {step.name: freshness_result(workspace, step) for step in declared}
        except HistoError as error:
            unknown = dg.AssetCheckResult(
                passed=False, metadata={"cause": str(error)}, description=str(error)
            )
            results = {step.name: unknown for step in steps}
        changes = (_evaluation(context.instance, step, results.get(step.name)) for step in steps)
        return dg.SensorResult(asset_events=list(filter(None, changes)), cursor=cursor.model_dump_json())

    return flag_stale


def _evaluation(
    instance: dg.DagsterInstance, step: Step, now: dg.AssetCheckResult | None
) -> dg.AssetCheckEvaluation | None:
    """None if the UI shows this already, or the asset was never materialised."""
    key = freshness_key(step)
    if not now or not (latest := instance.fetch_materializations(key.asset_key, limit=1).records):
        return None
    record = instance.get_latest_asset_check_evaluation_record(key)
    # The UI counts a check as not evaluated if it is older than the asset's latest materialisation.
    shown = record.evaluation if record and record.create_timestamp > latest[0].timestamp else None
    if isinstance(shown, dg.AssetCheckEvaluation) and shown.metadata == now.metadata:
        return None
    return dg.AssetCheckEvaluation(
        key.asset_key, key.name, now.passed, now.metadata, severity=now.severity, description=now.description
    )
