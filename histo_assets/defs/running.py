"""Materialise what is missing or stale, through Dagster, in this process."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import dagster as dg
from tqdm import tqdm

from histo_assets.defs.assets import asset_key, on_partition_done, step_assets
from histo_assets.defs.instance import COMMAND_LINE_TAG, command_line_lock, dagster_home, fail_killed_runs
from histo_assets.defs.partitions import key_ranges, partition_changes, partitioned_scopes, range_tags
from histo_assets.defs.resources import StudyResource
from histo_assets.errors import HistoError
from histo_assets.steps.building import Outcome, remove_abandoned_drafts
from histo_assets.steps.graph import open_workspace
from histo_assets.steps.planning import Batch, next_batches, select_steps
from histo_assets.steps.step import STUDY, WHOLE, Step
from histo_assets.steps.workspace import State, Workspace

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class RunSummary:
    built: Counter[str] = field(default_factory=Counter)
    """Partitions recomputed, by asset."""
    failed: list[Outcome] = field(default_factory=list)


def run_study(folder: Path, selection: str | None = None) -> RunSummary:
    workspace = open_workspace(folder)
    names = select_steps(workspace, selection)
    with dg.DagsterInstance.from_config(str(dagster_home(workspace.study.folder))) as instance:
        return run_steps(instance, StudyResource(folder=str(workspace.study.folder)), names)


def run_steps(instance: dg.DagsterInstance, study: StudyResource, names: set[str]) -> RunSummary:
    """For `histo run` and the named jobs alike."""
    workspace = study.workspace()
    lock = command_line_lock(workspace.study.folder)
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        tqdm.write("Waiting for another `histo run` on this study.")
        lock.acquire()
    try:
        fail_killed_runs(instance)
        remove_abandoned_drafts(workspace)
        return _Runner(instance, study, workspace, names).run()
    finally:
        lock.release()


class _Runner:
    def __init__(
        self, instance: dg.DagsterInstance, study: StudyResource, workspace: Workspace, names: set[str]
    ) -> None:
        self._instance, self._study, self._workspace, self._names = instance, study, workspace, names
        self._assets = step_assets(workspace.study, list(workspace.steps.values()))
        self._summary = RunSummary()
        self._tried: set[tuple[str, str]] = set()
        self._recorded = cache(self._recorded_keys)

    def run(self) -> RunSummary:
        while True:
            self._register_partitions()
            batches = next_batches(self._workspace, self._names, self._is_due)
            if not batches:
                return self._summary
            for batch in batches:
                self._run_batch(batch)
            self._workspace = Workspace(self._workspace.study, list(self._workspace.steps.values()))

    def _is_due(self, step: Step, key: str) -> bool:
        """Each partition is tried once. A fresh one that a killed run never reported is reported now."""
        state = self._workspace.state(step, key)
        if state is State.WAITING or (step.name, key) in self._tried:
            return False
        return self._study.recompute or state is not State.FRESH or key not in self._recorded(step.name)

    def _recorded_keys(self, name: str) -> set[str]:
        if self._workspace.steps[name].scope is STUDY:
            return {WHOLE} if self._instance.get_latest_materialization_event(asset_key(name)) else set()
        return self._instance.get_materialized_partitions(asset_key(name))

    def _register_partitions(self) -> None:
        for scope in partitioned_scopes(self._workspace):
            new, gone = partition_changes(self._instance, self._workspace, scope)
            if new:
                self._instance.add_dynamic_partitions(scope.name, new)
            for key in gone:
                self._instance.delete_dynamic_partition(scope.name, key)

    def _run_batch(self, batch: Batch) -> None:
        scope = batch.steps[0].scope
        label = "tables" if scope is STUDY else ", ".join(step.name for step in batch.steps)
        total, unit = (len(batch.steps), "asset") if scope is STUDY else (len(batch.keys), scope.name)
        with tqdm(desc=label, total=total, unit=unit, disable=None) as bar:

            def record(outcomes: list[Outcome]) -> None:
                bar.update()
                for outcome in outcomes:
                    self._tried.add((outcome.step.name, outcome.key))
                    if outcome.stamp.error:
                        self._summary.failed.append(outcome)
                    elif outcome.was_built:
                        self._summary.built[outcome.step.name] += 1

            token = on_partition_done.set(record)
            try:
                for keys in key_ranges(self._instance, batch):
                    self._launch(batch, keys)
            finally:
                on_partition_done.reset(token)

    def _launch(self, batch: Batch, keys: list[str]) -> None:
        result = dg.materialize(
            self._assets,
            selection=[asset_key(step.name) for step in batch.steps],
            instance=self._instance,
            resources={"study": self._study},
            tags=range_tags(keys) | COMMAND_LINE_TAG,
            run_config=_QUIET,
            raise_on_error=False,
        )
        errors = [event.step_failure_data.error for event in result.get_step_failure_events()]
        # Faults of single partitions end in a Failure. Anything else would only happen again.
        for error in errors:
            if error and error.cls_name != "Failure":
                raise HistoError(f"The run stopped: {(error.cause or error).message.strip()}")
        if not result.success and not errors:
            raise HistoError("The run stopped before its steps ended.")
