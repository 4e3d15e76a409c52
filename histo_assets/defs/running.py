"""Materialise what is missing or stale, through Dagster, in this process."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import dagster as dg
from tqdm import tqdm

from histo_assets.defs.assets import asset_key, on_partition_done, step_assets
from histo_assets.defs.freshness import freshness_key
from histo_assets.defs.instance import COMMAND_LINE_TAG, command_line_lock, fail_killed_runs, open_instance
from histo_assets.defs.partitions import key_ranges, partition_changes, partitioned_scopes, range_tags
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.building import Outcome, remove_abandoned_drafts
from histo_assets.engine.faults import plain_errors
from histo_assets.engine.outdated import OUTDATED_FOLDER, set_aside_outdated
from histo_assets.engine.planning import Batch, next_batches, select_steps
from histo_assets.engine.status import obstacles
from histo_assets.engine.step import STUDY, WHOLE, Step
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.slides.steps import SLIDE
from histo_assets.studies.batches import staged
from histo_assets.studies.registry import open_workspace, workspace_of

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

# Each run has a fixed cost, so quick work gets longer runs.
_SECONDS_A_RUN, _MAX_KEYS_A_RUN = 60, 1000


@dataclass
class RunSummary:
    workspace: Workspace
    """As the run left it."""
    built: Counter[str] = field(default_factory=Counter)
    """Partitions recomputed, by asset."""
    failed: list[Outcome] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why other work that was asked for was left undone."""


def run_study(folder: Path, selection: str | None = None) -> RunSummary:
    workspace = open_workspace(folder)
    names = select_steps(workspace, selection)
    if not os.access(workspace.study.folder, os.W_OK):
        raise HistoError(f"{workspace.study.folder} is read-only, and a run must write to it. Copy it first.")
    with plain_errors(workspace.study):
        # First, since on a full disk that makes room for Dagster to start.
        remove_abandoned_drafts(workspace)
        with open_instance(workspace.study.folder) as instance:
            return run_steps(instance, StudyResource(folder=str(workspace.study.folder)), names)


def run_steps(instance: dg.DagsterInstance, study: StudyResource, names: set[str]) -> RunSummary:
    """For `histo run` and the named jobs alike."""
    lock = command_line_lock(Path(study.folder))
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        tqdm.write("Waiting for another `histo run` on this study.")
        lock.acquire()
    try:
        workspace = study.workspace()
        workspace.check_outputs(workspace.steps[name] for name in sorted(names))
        fail_killed_runs(instance)
        if obstacle := workspace.inputs.recheck_addresses():
            tqdm.write(obstacle)
        summary = _Runner(instance, _HeldStudy(study.folder, study.recompute, workspace), names).run()
        summary.obstacles = obstacles(summary.workspace, names)
        if moved := set_aside_outdated(summary.workspace):
            tqdm.write(f"Moved to {OUTDATED_FOLDER}/, as their assets are switched off: {first_few(moved)}")
        return summary
    finally:
        lock.release()


@dataclass
class _HeldStudy:
    """Stands in for the resource, so that the slides are listed once and not once for each run."""

    folder: str
    recompute: bool
    held: Workspace

    def workspace(self) -> Workspace:
        self.held.start_new_run()
        return self.held


class _Runner:
    def __init__(self, instance: dg.DagsterInstance, study: _HeldStudy, names: set[str]) -> None:
        self._instance, self._study, self._names = instance, study, names
        self._summary = RunSummary(study.held)
        self._tried: set[tuple[str, str]] = set()
        self._run_sizes: dict[str, int] = {}
        self._recorded = cache(self._recorded_keys)
        self._assets = cache(lambda: step_assets(study.held.study, list(study.held.steps.values())))

    def run(self) -> RunSummary:
        while self._run_due():
            # Files may have changed in the meantime.
            old = self._workspace
            self._study.held = self._summary.workspace = workspace_of(old.study, list(old.steps.values()))
            self._workspace.unloadable = old.unloadable
        return self._summary

    @property
    def _workspace(self) -> Workspace:
        return self._study.held

    def _run_due(self) -> bool:
        """Whether there was anything to do."""
        n_tried = len(self._tried)
        while True:
            self._register_partitions()
            if not (batches := next_batches(self._workspace, self._names, self._is_due)):
                return len(self._tried) > n_tried
            for batch in batches:
                if batch.steps[0].scope is SLIDE and self._workspace.inputs.remote_slides(batch.keys):
                    self._run_in_windows(batch)
                else:
                    with self._progress(batch):
                        self._run_batch(batch)
            self._workspace.start_new_run()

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

    def _run_in_windows(self, batch: Batch) -> None:
        """Take slides through every stage while they are on disk, so that each is downloaded once."""
        workspace = self._workspace
        names = {name for name in self._names if workspace.steps[name].scope is SLIDE}
        keys = [key for key in batch.keys if any(self._is_due(step, key) for step in batch.steps)]
        windows = staged(workspace, batch.steps, keys, force=self._study.recompute)
        with self._progress(batch), closing(windows):
            for window in windows:
                # Slides that needed no download for this stage must wait for a window of the next.
                is_held = workspace.inputs.holds_any(window)
                own = names if is_held else {step.name for step in batch.steps}
                while stages := next_batches(workspace, own, self._is_due, among=window):
                    for stage in stages:
                        self._run_batch(stage)

    @contextmanager
    def _progress(self, batch: Batch) -> Iterator[None]:
        scope, names = batch.steps[0].scope, [step.name for step in batch.steps]
        label = "tables" if scope is STUDY else ", ".join(names)
        total, unit = (len(batch.steps), "asset") if scope is STUDY else (len(batch.keys), scope.name)
        with tqdm(desc=label, total=total, unit=unit, disable=None) as bar:
            if bar.disable:
                # Without a terminal, a job's log would otherwise stay empty for hours.
                tqdm.write(f"Running {label}: {total:,} {unit}(s).", file=sys.stderr)

            def record(outcomes: list[Outcome]) -> None:
                bar.update(outcomes[0].step.name in names)
                for outcome in outcomes:
                    self._tried.add((outcome.step.name, outcome.key))
                    if outcome.stamp.error:
                        self._summary.failed.append(outcome)
                    elif outcome.was_built:
                        self._summary.built[outcome.step.name] += 1

            token = on_partition_done.set(record)
            try:
                yield
            finally:
                on_partition_done.reset(token)

    def _run_batch(self, batch: Batch) -> None:
        step, sizes = batch.steps[0], self._run_sizes
        for keys in key_ranges(self._instance, batch, lambda: sizes.get(step.name, step.batch_size)):
            start = time.monotonic()
            self._launch(batch, keys)
            fitting = int(len(keys) * _SECONDS_A_RUN / (time.monotonic() - start))
            sizes[step.name] = min(max(fitting, step.batch_size), _MAX_KEYS_A_RUN)

    def _launch(self, batch: Batch, keys: list[str]) -> None:
        names = [step.name for step in batch.steps]
        result = dg.materialize(
            self._assets(),
            selection=dg.AssetSelection.assets(*map(asset_key, names))
            - dg.AssetSelection.checks(*map(freshness_key, batch.steps)),
            instance=self._instance,
            resources={"study": self._study},
            tags=range_tags(keys) | COMMAND_LINE_TAG | {"histo/assets": first_few(names, 3)},
            run_config=_QUIET,
            raise_on_error=False,
        )
        errors = [event.step_failure_data.error for event in result.get_step_failure_events()]
        # Faults of single partitions end in a Failure. Anything else would only happen again.
        for error in errors:
            if error and error.cls_name == dg.DagsterExecutionInterruptedError.__name__:
                raise HistoError("Interrupted. Finished work is kept: run again to continue.")
            if error and error.cls_name != "Failure":
                raise HistoError(f"The run stopped: {(error.cause or error).message.strip()}")
        if not result.success and not errors:
            raise HistoError("The run stopped before its steps ended.")
