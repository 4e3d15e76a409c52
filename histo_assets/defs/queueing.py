"""A job's batches as runs of their own, which obey the pools and can be stopped and run again.

Only the daemon can launch a run. So a job writes what it wants in a tag, and a sensor passes that on.
"""

import json
import time
import uuid
from collections.abc import Callable, Sequence

import dagster as dg

from histo_assets.defs.instance import UNFINISHED
from histo_assets.defs.naming import Naming
from histo_assets.defs.partitions import Partitions
from histo_assets.engine.planning import Batch
from histo_assets.errors import HistoError

JOB_TAG, JOB_RUN_TAG = "histo/job", "histo/job_run"
_WANTED_TAG, _ROUND_TAG = ".dagster/histo_wanted", "histo/round"
"""The UI hides tags with the first one's prefix."""
_SENSOR = "launch_batches"
_POLL_S, _LAUNCHED_WITHIN_S = 1, 300


def launch_sensor(naming: Naming) -> dg.SensorDefinition:
    @dg.sensor(
        name=naming.label(_SENSOR),
        asset_selection=dg.AssetSelection.all(),
        minimum_interval_seconds=2,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def launch_batches(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Launches the batches that a named job or a backfill asks for. They need it to be on."""
        jobs = context.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
        return [
            dg.RunRequest(
                run_key=f"{wanted['tags'][_ROUND_TAG]}-{number}",
                run_config={"resources": job.run_config.get("resources", {})},
                asset_selection=list(map(naming.key, wanted["assets"])),
                tags=wanted["tags"] | {JOB_TAG: job.job_name, JOB_RUN_TAG: job.run_id},
            )
            for job in filter(naming.owns, jobs)
            for number, wanted in enumerate(json.loads(job.tags.get(_WANTED_TAG, "[]")))
        ] or dg.SkipReason("No job is waiting for a batch.")

    return launch_batches


def run_queued(
    partitions: Partitions, job_run_id: str, batches: Sequence[Batch], meanwhile: Callable[[], None]
) -> list[dg.DagsterRun]:
    """One run for each batch of neighbouring keys. Returns the last try of each, once all have ended."""
    instance, of_round = partitions.instance, {_ROUND_TAG: uuid.uuid4().hex[:8]}
    wanted = [
        {
            "assets": [step.name for step in batch.steps],
            "tags": partitions.run_tags(batch, batch.keys) | of_round,
        }
        for batch in batches
    ]
    deadline = time.monotonic() + _LAUNCHED_WITHIN_S
    try:
        instance.add_run_tags(job_run_id, {_WANTED_TAG: json.dumps(wanted)} | partitions.naming.tags)
        while True:
            time.sleep(_POLL_S)
            runs = instance.get_runs(dg.RunsFilter(tags=of_round), ascending=True)
            latest = list({run.root_run_id or run.run_id: run for run in runs}.values())
            if len(latest) >= len(wanted) and all(map(_has_ended, latest)):
                return latest
            if len(latest) < len(wanted) and time.monotonic() > deadline:
                raise HistoError(f"Its batches were not launched. Switch on the sensor {_SENSOR}.")
            meanwhile()
    finally:
        instance.add_run_tags(job_run_id, {_WANTED_TAG: "[]"})
        for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags=of_round)):
            instance.run_coordinator.cancel_run(run.run_id)


def _has_ended(run: dg.DagsterRun) -> bool:
    return run.is_finished and run.tags.get("dagster/will_retry") != "true"
