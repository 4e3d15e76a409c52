"""What went wrong, in words that hold no protected value, and whether to try again."""

import shutil
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from histo_assets.engine.artifacts import Stamp
from histo_assets.environment import cache_folder
from histo_assets.errors import (
    DiskFullError,
    HistoError,
    SlideError,
    TemporaryError,
    is_temporary,
    machine_fault,
    says_disk_is_full,
)

if TYPE_CHECKING:
    from histo_assets.study import Study

_FIRST_WAIT_S, _LONGEST_WAIT_S = 60, 24 * 3600
_AS_GOOD_AS_FULL_BYTES = 32 * 2**20
"""SQLite frees its write-ahead logs as it closes, so a disk that was full has some room again."""


def retry_wait_s(tries: int) -> float:
    """A minute after the first try, then four times as long after each, up to a day."""
    return min(_FIRST_WAIT_S * 4 ** min(tries - 1, 10), _LONGEST_WAIT_S)


@contextmanager
def plain_errors(study: Study) -> Iterator[None]:
    """Any error leaves as a `HistoError` with no chain of causes, which Dagster would log."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 (raised again, in other words)
        raise _plain(study, error) from None


def failure_stamp(error: HistoError, fingerprint: str, details: dict[str, Any], last: Stamp | None) -> Stamp:
    if isinstance(error, SlideError):
        details = details | {"status": error.status.value}
    stamp = Stamp(fingerprint, details=details, error=str(error))
    if last:
        stamp = replace(stamp, sources=last.sources, had_result=last.has_had_result)
    if not isinstance(error, TemporaryError):
        return stamp
    tries = 1 + (last.tries if last and last.fingerprint == fingerprint else 0)
    return replace(stamp, tries=tries, retry_at=time.time() + retry_wait_s(tries))


def _plain(study: Study, error: Exception) -> HistoError:
    if isinstance(error, DiskFullError):
        return error
    is_known = isinstance(error, HistoError) and not is_temporary(error)
    # Some libraries give no cause for a failed write, so the disks are asked too.
    if not is_known and (full := _full_folder(study)):
        return DiskFullError(full)
    if says_disk_is_full(error):
        return DiskFullError()
    if isinstance(error, SlideError) and (fault := machine_fault(error)):
        return TemporaryError(f"{fault}, while reading the slide")
    words = _words(study, error)
    if is_temporary(error):
        return TemporaryError(words)
    return error if isinstance(error, HistoError) else HistoError(words)


def _full_folder(study: Study) -> Path | None:
    for folder in (study.folder, study.artifacts, cache_folder()):
        # Some network filesystems report no size at all.
        if folder.exists() and (disk := shutil.disk_usage(folder)).free < min(
            _AS_GOOD_AS_FULL_BYTES, disk.total
        ):
            return folder
    return None


def _words(study: Study, error: Exception) -> str:
    if isinstance(error, HistoError) or (isinstance(error, OSError) and error.filename):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[1:]
    ours = [frame for frame in frames if "histo_assets" in frame.filename]
    where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in ours)
    # Libraries quote the values they choke on, and these may be protected.
    detail = "" if study.inputs.dbgap_phenotypes else f": {error}"
    return f"{machine_fault(error) or f'unexpected {type(error).__name__}{detail}'} (at {where})"
