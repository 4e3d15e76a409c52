"""Sensors that keep partitions and results in step with the files.

Dagster cannot map slides to tissues, and stops tracking staleness at 100 upstream partitions. So what is
stale is decided by the study's own fingerprints, and a sensor asks for exactly that.
"""

import time
from collections.abc import Collection
from functools import partial
from itertools import islice
from pathlib import Path

import dagster as dg
from filelock import Timeout

from histo_assets.defs.freshness import stale_sensor
from histo_assets.defs.instance import UNFINISHED, command_line_lock
from histo_assets.defs.liveness import fail_dead_runs
from histo_assets.defs.naming import Naming
from histo_assets.defs.partitions import Partitions, partitioned_scopes
from histo_assets.defs.queueing import launch_sensor
from histo_assets.defs.resources import StudyResource
from histo_assets.defs.ticks import RESTING, Cursor, looking, read_cursor, skipping_faults
from histo_assets.engine.outdated import set_aside_outdated
from histo_assets.engine.planning import is_due, next_batches
from histo_assets.engine.step import Scope, Step
from histo_assets.engine.workspace import Workspace
from histo_assets.slides.steps import SLIDE
from histo_assets.store.digests import digest

# For each tick, to stay far from the sensor's time-out.
_MAX_NEW_PARTITIONS, _MAX_RUNS, _MAX_ADDRESSES_ASKED = 5_000, 25, 16

_PROCESS_SLIDES = "process_slides"

_PartitionRequests = list[dg.AddDynamicPartitionsRequest | dg.DeleteDynamicPartitionsRequest]


def study_sensors(steps: list[Step], naming: Naming) -> list[dg.SensorDefinition]:
    per_slide = {step.name for step in steps if step.scope is SLIDE}
    results = _refresh_sensor(
        naming,
        "update_results",
        "Rebuilds tables, clocks and analyses whose inputs have changed, whenever nothing else is running.",
        {step.name for step in steps if not step.is_scheduled} - per_slide,
        dg.DefaultSensorStatus.RUNNING,
    )
    sensors = [results, launch_sensor(naming), stale_sensor(steps, naming)]
    if not per_slide:
        return sensors
    slides = _refresh_sensor(
        naming,
        _PROCESS_SLIDES,
        "Masks, tiles and embeds new or changed slides. Off at first, since that can be days of work.",
        per_slide,
        dg.DefaultSensorStatus.STOPPED,
    )
    register = dg.sensor(
        name=naming.label("register_slides"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    return [register(_register_slides), slides, *sensors]


@skipping_faults
def _register_slides(
    context: dg.SensorEvaluationContext, study: StudyResource
) -> dg.SensorResult | dg.SkipReason:
    """Gives each slide file a partition, and removes the partitions of files that are gone."""
    if time.time() < (cursor := read_cursor(context)).rest_until:
        return dg.SkipReason(RESTING)
    with looking(study, cursor) as workspace:
        if obstacle := workspace.inputs.recheck_addresses(_MAX_ADDRESSES_ASKED):
            context.log.warning(obstacle)
        may_delete = not _is_busy(context, study)
        partitions = Partitions(context.instance, study.naming)
        requests = _partition_requests(partitions, workspace, [SLIDE], may_delete=may_delete)
    return dg.SensorResult(dynamic_partitions_requests=requests, cursor=cursor.model_dump_json())


def _refresh_sensor(
    naming: Naming, name: str, description: str, step_names: Collection[str], status: dg.DefaultSensorStatus
) -> dg.SensorDefinition:
    @dg.sensor(
        name=naming.label(name),
        description=description,
        asset_selection=dg.AssetSelection.assets(*map(naming.key, step_names)),
        minimum_interval_seconds=5,
        default_status=status,
    )
    @skipping_faults
    def refresh(context: dg.SensorEvaluationContext, study: StudyResource) -> dg.SensorResult | dg.SkipReason:
        fail_dead_runs(context.instance)
        if time.time() < (cursor := read_cursor(context)).rest_until:
            return dg.SkipReason(RESTING)
        if _is_busy(context, study):
            return dg.SkipReason("Waiting for other runs to finish.")
        with looking(study, cursor) as workspace:
            scopes = [scope for scope in partitioned_scopes(workspace) if scope is not SLIDE]
            partitions = Partitions(context.instance, naming)
            changes = _partition_requests(partitions, workspace, scopes, may_delete=True)
            runs = [] if changes else _due_runs(partitions, workspace, step_names, cursor)
        if changes or runs:
            cursor.rest_until = 0
        died = "The last runs died without a result. They will be tried again later."
        return dg.SensorResult(
            runs,
            skip_reason=died if runs is None else None,
            dynamic_partitions_requests=changes,
            cursor=cursor.model_dump_json(),
        )

    return refresh


def _due_runs(
    partitions: Partitions, workspace: Workspace, step_names: Collection[str], cursor: Cursor
) -> list[dg.RunRequest] | None:
    """None if there is work, but it is too soon to ask for it again."""

    # While slides are being worked through, what follows from them would be redone after every few batches.
    naming, sensors = partitions.naming, partitions.instance.all_instigator_state()
    is_on = naming.label(_PROCESS_SLIDES) in [
        sensor.instigator_name for sensor in sensors if sensor.is_running
    ]
    first = {name for name, step in workspace.steps.items() if is_on and step.scope is SLIDE}
    planned = next_batches(workspace, first.union(step_names), partial(is_due, workspace, is_asked_for=False))
    batches = [batch for batch in planned if batch.steps[0].name in step_names]
    runs = list(islice(((batch, keys) for batch in batches for keys in partitions.ranges(batch)), _MAX_RUNS))
    if not runs:
        cursor.plan = ""
        set_aside_outdated(workspace)
        return []
    plan = [
        (step.name, key, workspace.fingerprint(step, key), getattr(workspace.stamp(step, key), "tries", 0))
        for batch, keys in runs
        for step in batch.steps
        for key in keys
    ]
    if not cursor.may_ask_for(digest(plan)):
        return None
    return [
        dg.RunRequest(
            asset_selection=[naming.key(step.name) for step in batch.steps],
            tags=partitions.run_tags(batch, keys),
        )
        for batch, keys in runs
    ]


def _is_busy(context: dg.SensorEvaluationContext, study: StudyResource) -> bool:
    """With this study: the instance may have other work."""
    try:
        command_line_lock(Path(study.folder)).acquire(blocking=False).lock.release()
    except Timeout:
        return True
    instance = context.instance
    runs = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))
    backfills = [
        backfill for backfill in instance.get_backfills(limit=20) if backfill.status.name == "REQUESTED"
    ]
    selections = [run.asset_selection for run in runs] + [
        set(fill.asset_selection or ()) for fill in backfills
    ]
    chosen = {key for selection in selections for key in selection or ()}
    assert context.repository_def
    return any(map(study.naming.owns, runs)) or not chosen.isdisjoint(
        context.repository_def.assets_defs_by_key
    )


def _partition_requests(
    partitions: Partitions, workspace: Workspace, scopes: list[Scope], *, may_delete: bool
) -> _PartitionRequests:
    requests: _PartitionRequests = []
    for scope in scopes:
        (new, gone), name = partitions.changes(workspace, scope), partitions.naming.label(scope.name)
        if new:
            requests.append(dg.AddDynamicPartitionsRequest(name, new[:_MAX_NEW_PARTITIONS]))
        if gone and may_delete:
            requests.append(dg.DeleteDynamicPartitionsRequest(name, gone[:_MAX_NEW_PARTITIONS]))
    return requests
