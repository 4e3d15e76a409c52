"""The sensor that keeps the check `up_to_date` true."""

import time

import dagster as dg

from histo_assets.defs.checks import UP_TO_DATE, freshness_result
from histo_assets.defs.naming import Naming
from histo_assets.defs.resources import StudyResource
from histo_assets.defs.ticks import RESTING, looking, read_cursor
from histo_assets.engine.step import Step
from histo_assets.errors import HistoError


def stale_sensor(steps: list[Step], naming: Naming) -> dg.SensorDefinition:
    keys = {step.name: naming.key(step.name) for step in steps}

    @dg.sensor(
        name=naming.label("flag_stale"),
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def flag_stale(
        context: dg.SensorEvaluationContext, study: StudyResource
    ) -> dg.SensorResult | dg.SkipReason:
        """Keeps each asset's check `up_to_date` true to the files."""
        if time.time() < (cursor := read_cursor(context)).rest_until:
            return dg.SkipReason(RESTING)
        try:
            with looking(study, cursor) as workspace:
                declared = (step for step in workspace.steps.values() if step.name in keys)
                results = {keys[s.name]: freshness_result(workspace, s, keys[s.name]) for s in declared}
        except HistoError as error:
            unknown = dg.AssetCheckResult(
                passed=False, metadata={"cause": str(error)}, description=str(error)
            )
            results = dict.fromkeys(keys.values(), unknown)
        changes = (_evaluation(context.instance, key, result) for key, result in results.items())
        return dg.SensorResult(asset_events=list(filter(None, changes)), cursor=cursor.model_dump_json())

    return flag_stale


def _evaluation(
    instance: dg.DagsterInstance, key: dg.AssetKey, now: dg.AssetCheckResult
) -> dg.AssetCheckEvaluation | None:
    """None if the UI shows this already, or the asset was never materialised."""
    if not (latest := instance.fetch_materializations(key, limit=1).records):
        return None
    record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, UP_TO_DATE))
    # The UI counts a check as not evaluated if it is older than the asset's latest materialisation.
    is_later = record and record.event and record.event.timestamp > latest[0].timestamp
    shown = record.evaluation if record and is_later else None
    if isinstance(shown, dg.AssetCheckEvaluation) and shown.metadata == now.metadata:
        return None
    return dg.AssetCheckEvaluation(
        key, UP_TO_DATE, now.passed, now.metadata, severity=now.severity, description=now.description
    )
