"""A job's batches as runs of their own, which obey the pools and can be stopped and run again.

Only the daemon can launch a run. So a job writes what it wants in a tag, and a sensor passes that on.
"""

import json
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from histo_assets.defs.assets import asset_key
from histo_assets.defs.instance import UNFINISHED
from histo_assets.defs.partitions import batch_tags
from histo_assets.engine.planning import Batch
from histo_assets.errors import HistoError

JOB_TAG, JOB_RUN_TAG = "histo/job", "histo/job_run"
_WANTED_TAG, _ROUND_TAG = ".dagster/histo_wanted", "histo/round"
"""The UI hides tags with the first one's prefix."""
_SENSOR = "launch_batches"
_POLL_S, _LAUNCHED_WITHIN_S = 1, 300


@dg.sensor(
    name=_SENSOR,
    asset_selection=dg.AssetSelection.all(),
    minimum_interval_seconds=2,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def launch_batches(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
    """Launches the batches that a named job asks for. Jobs need it to be on."""
    requests = []
    for job in context.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        for number, wanted in enumerate(json.loads(job.tags.get(_WANTED_TAG, "[]"))):
            tags = wanted["tags"] | {JOB_TAG: job.job_name, JOB_RUN_TAG: job.run_id}
            requests.append(
                dg.RunRequest(
                    run_key=f"{tags[_ROUND_TAG]}-{number}",
                    run_config={"resources": job.run_config.get("resources", {})},
                    asset_selection=list(map(asset_key, wanted["assets"])),
                    tags=tags,
                )
            )
    return requests or dg.SkipReason("No job is waiting for a batch.")


def run_queued(
    instance: dg.DagsterInstance, job_run_id: str, batches: Sequence[Batch], meanwhile: Callable[[], None]
) -> list[dg.DagsterRun]:
    """One run for each batch of neighbouring keys. Returns the last try of each, once all have ended."""
    of_round = {_ROUND_TAG: uuid.uuid4().hex[:8]}
    wanted: list[dict[str, Any]] = []
    for batch in batches:
        names = [step.name for step in batch.steps]
        tags = batch_tags(batch, batch.keys) | of_round
        wanted.append({"assets": names, "tags": tags})
    deadline = time.monotonic() + _LAUNCHED_WITHIN_S
    try:
        instance.add_run_tags(job_run_id, {_WANTED_TAG: json.dumps(wanted)})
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
