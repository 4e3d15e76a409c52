"""The Dagster instance inside a study folder."""

import shutil
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock

from histo_assets.store.atomic import write_text

UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]

# Capturing a run's output takes four more processes, two of which answer Ctrl+C with a traceback.
_NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}

_SETTINGS = """\
# Written once; yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  # For the terminal. The UI shows every event regardless.
  python_log_level: WARNING
concurrency:
  runs:
    # More writers than this make SQLite's event log lock up.
    max_concurrent_runs: 4
  pools:
    # A model uses every core, or every GPU, by itself.
    default_limit: 1
    granularity: run
run_queue:
  dequeue_interval_seconds: 2
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60
retention:
  sensor:
    purge_after_days:
      skipped: 2
"""


def dagster_home(study_folder: Path) -> Path:
    home = study_folder / ".dagster"
    if not home.exists():
        _create(home)
    if not (home / "dagster.yaml").exists():
        write_text(home / "dagster.yaml", _SETTINGS)
    return home


def open_instance(study_folder: Path) -> dg.DagsterInstance:
    return _instance(dagster_home(study_folder))


def _instance(home: Path) -> dg.DagsterInstance:
    settings = yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}
    overrides = {} if "compute_logs" in settings else {"compute_logs": _NO_CAPTURE}
    return dg.DagsterInstance.local_temp(str(home), overrides=overrides)


def _create(home: Path) -> None:
    """Made aside, since Dagster never completes databases that a kill left half made."""
    draft = home.with_name(".dagster-draft")
    with FileLock(home.with_name(".dagster.lock")):
        if not home.exists():
            shutil.rmtree(draft, ignore_errors=True)
            write_text(draft / "dagster.yaml", _SETTINGS)
            _instance(draft).dispose()
            draft.rename(home)


def command_line_lock(study_folder: Path) -> FileLock:
    """Held for the whole of `histo run`. The system frees it when the process dies."""
    return FileLock(dagster_home(study_folder) / "histo-run.lock")
