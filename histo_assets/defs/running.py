"""Materialise what is missing or stale, batch after batch, through Dagster."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import dagster as dg
from tqdm import tqdm

from histo_assets.defs.assets import on_partition_done, step_assets
from histo_assets.defs.checks import UP_TO_DATE
from histo_assets.defs.instance import command_line_lock, open_instance
from histo_assets.defs.kubernetes import is_on_kubernetes
from histo_assets.defs.liveness import fail_dead_runs, process_tag
from histo_assets.defs.partitions import Partitions, partitioned_scopes
from histo_assets.defs.progress import StampWatch, progress_bar
from histo_assets.defs.queueing import run_queued
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.building import Outcome, remove_abandoned_drafts
from histo_assets.engine.faults import plain_errors
from histo_assets.engine.outdated import OUTDATED_FOLDER, set_aside_outdated
from histo_assets.engine.planning import Batch, is_due, next_batches, select_steps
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
_MOST_QUEUED = 50


@dataclass
class RunSummary:
    workspace: Workspace
    """As the run left it."""
    built: Counter[str] = field(default_factory=Counter)
    """Partitions recomputed, by asset."""
    failed: list[Outcome] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why other work that was asked for was left undone."""

    def describe(self) -> str:
        whole = [name for name in self.built if self.workspace.steps[name].scope is STUDY]
        parts = [f"{name} ({count:,})" for name, count in self.built.items() if name not in whole]
        if whole:
            parts.append(first_few(whole[::-1], 3))
        return f"Computed: {', '.join(parts)}." if parts else "Nothing was recomputed."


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


def run_steps(
    instance: dg.DagsterInstance, study: StudyResource, names: set[str], job: dg.DagsterRun | None = None
) -> RunSummary:
    """For `histo run` and the named jobs alike."""
    say = partial(instance.report_engine_event, dagster_run=job) if job else tqdm.write
    lock = command_line_lock(Path(study.folder))
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        say("Waiting for another `histo run` or job on this study.")
        lock.acquire()
    try:
        workspace = study.workspace()
        workspace.check_outputs(workspace.steps[name] for name in sorted(names))
        fail_dead_runs(instance)
        if obstacle := workspace.inputs.recheck_addresses():
            say(obstacle)
        summary = Runner(instance, study, workspace, names, job).run()
        summary.obstacles += obstacles(summary.workspace, names)
        if moved := set_aside_outdated(summary.workspace):
            say(f"Moved to {OUTDATED_FOLDER}/, as their assets are switched off: {first_few(moved)}")
        return summary
    finally:
        lock.release()


@dataclass
class _HeldStudy:
    """Stands in for the resource, so that the slides are listed once and not once for each run."""

    recompute: bool
    held: Workspace

    def workspace(self) -> Workspace:
        self.held.start_new_run()
        return self.held


class Runner:
    """Builds what is due among the named steps: in this process or, for a daemon's run, as further runs."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        study: StudyResource,
        workspace: Workspace,
        names: set[str],
        job: dg.DagsterRun | None,
    ) -> None:
        self._instance, self._naming, self._names, self._job = instance, study.naming, names, job
        self._study, self._partitions = (
            _HeldStudy(study.recompute, workspace),
            Partitions(instance, study.naming),
        )
        # As an event, which the UI shows whatever the log's level.
        self._say = partial(instance.report_engine_event, dagster_run=job) if job else None
        self._summary = RunSummary(workspace)
        self._tried: set[tuple[str, str]] = set()
        self._run_sizes: dict[str, int] = {}
        self._recorded = cache(self._recorded_keys)
        self._assets = cache(lambda: step_assets(workspace.study, [*workspace.steps.values()], study.naming))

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
            self._partitions.register(self._workspace, partitioned_scopes(self._workspace))
            if not (batches := next_batches(self._workspace, self._names, self._is_due)):
                return len(self._tried) > n_tried
            for batch in batches:
                is_remote = batch.steps[0].scope is SLIDE and self._workspace.inputs.remote_slides(batch.keys)
                # Without an origin, the job was started without a daemon.
                has_daemon = self._job and self._job.remote_job_origin
                if has_daemon and (not is_remote or is_on_kubernetes(self._instance)):
                    self._queue(batch)
                elif is_remote:
                    self._run_in_windows(batch)
                else:
                    with self._progress(batch):
                        self._run_batch(batch)
            self._workspace.start_new_run()

    def _is_due(self, step: Step, key: str) -> bool:
        """Each partition is tried once. A fresh one that a killed run never reported is reported now."""
        if self._workspace.state(step, key) is State.WAITING or (step.name, key) in self._tried:
            return False
        is_unreported = key not in self._recorded(step.name)
        return self._study.recompute or is_unreported or is_due(self._workspace, step, key, is_asked_for=True)

    def _recorded_keys(self, name: str) -> set[str]:
        key = self._naming.key(name)
        if self._workspace.steps[name].scope is STUDY:
            return {WHOLE} if self._instance.get_latest_materialization_event(key) else set()
        return self._instance.get_materialized_partitions(key)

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
                stage_names = names if is_held else {step.name for step in batch.steps}
                while stages := next_batches(workspace, stage_names, self._is_due, among=window):
                    for stage in stages:
                        self._run_batch(stage)

    def _record(self, outcome: Outcome) -> None:
        self._tried.add((outcome.step.name, outcome.key))
        if outcome.stamp.error:
            self._summary.failed.append(outcome)
        elif outcome.was_built:
            self._summary.built[outcome.step.name] += 1

    def _queue(self, batch: Batch) -> None:
        """Others do the work, so what became of it is read from the stamps."""
        assert self._job
        workspace, ranges = self._workspace, list(self._partitions.ranges(batch))
        with progress_bar(batch, self._say) as bar:
            for start in range(0, len(ranges), _MOST_QUEUED):
                parts = [Batch(batch.steps, tuple(keys)) for keys in ranges[start : start + _MOST_QUEUED]]
                watch = StampWatch(workspace, parts)
                runs = run_queued(self._partitions, self._job.run_id, parts, partial(watch.advance, bar))
                self._tried |= {(step.name, key) for step, key in watch.places}
                for outcome in (outcomes := list(watch.outcomes())):
                    self._record(outcome)
                if stopped := [run.run_id[:8] for run in runs if run.status is dg.DagsterRunStatus.CANCELED]:
                    raise HistoError(f"Its run {first_few(stopped)} was stopped. Finished work is kept.")
                watch.finish(bar)
                failed = [run.run_id[:8] for run in runs if not run.is_success]
                if failed and not any(outcome.stamp.error for outcome in outcomes):
                    self._summary.obstacles.append(f"The run {first_few(failed)} failed: see its log.")

    @contextmanager
    def _progress(self, batch: Batch) -> Iterator[None]:
        names = [step.name for step in batch.steps]
        with progress_bar(batch, self._say) as bar:

            def record(outcomes: list[Outcome]) -> None:
                bar.update(outcomes[0].step.name in names)
                for outcome in outcomes:
                    self._record(outcome)

            token = on_partition_done.set(record)
            try:
                yield
            finally:
                on_partition_done.reset(token)

    def _run_batch(self, batch: Batch) -> None:
        step, sizes = batch.steps[0], self._run_sizes
        for keys in self._partitions.ranges(batch, lambda: sizes.get(step.name, step.batch_size)):
            start = time.monotonic()
            self._launch(batch, keys)
            fitting = int(len(keys) * _SECONDS_A_RUN / (time.monotonic() - start))
            sizes[step.name] = min(max(fitting, step.batch_size), _MAX_KEYS_A_RUN)

    def _launch(self, batch: Batch, keys: list[str]) -> None:
        assets = [self._naming.key(step.name) for step in batch.steps]
        result = dg.materialize(
            self._assets(),
            selection=dg.AssetSelection.assets(*assets)
            - dg.AssetSelection.checks(*(dg.AssetCheckKey(key, UP_TO_DATE) for key in assets)),
            instance=self._instance,
            resources={"study": self._study},
            tags=self._partitions.run_tags(batch, keys) | process_tag(self._instance),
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
