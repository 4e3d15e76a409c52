"""Errors that a user can act on."""

import errno
import os
import re
from collections.abc import Iterator
from enum import StrEnum
from importlib import import_module
from types import ModuleType

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_MACHINE_FAULTS = (
    *(errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.EACCES, errno.EROFS),
    *(errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.ENOLCK, errno.EPERM, *_NO_ROOM),
)
# HDF5, Polars, DuckDB, SQLite, OpenCV and torch wrap the system's error, and keep only its words.
_NO_ROOM_WORDS = re.compile("|".join([*map(os.strerror, _NO_ROOM), "database or disk is full"]))
_NO_MEMORY_WORDS = re.compile(
    "out of memory|bad_alloc|(can't|cannot|failed to) allocate|insufficient memory|can't start new thread",
    re.IGNORECASE,
)
_NO_MEMORY = "Out of memory"


class HistoError(Exception):
    """Shown to the user without a traceback. The message never holds a protected value."""


class TemporaryError(HistoError):
    """The machine is at fault and not the inputs, so the same work may succeed later."""


class DiskFullError(TemporaryError):
    def __init__(self, place: object = None) -> None:
        super().__init__(place)

    def __str__(self) -> str:
        where = f"The disk that holds {self.args[0]}" if self.args[0] else "A disk"
        return f"{where} is full. Free some space and run again: finished work is kept."


class SlideStatus(StrEnum):
    OK = "ok"
    MISSING_FILE = "missing_file"
    UNSUPPORTED = "unsupported"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    TOO_LARGE = "too_large"
    BAD_PIXEL_SIZE = "bad_pixel_size"
    NOT_BRIGHTFIELD = "not_brightfield"
    BLANK = "blank"
    OUT_OF_MEMORY = "out_of_memory"


class SlideError(HistoError):
    """One slide cannot be used; the rest of its batch carries on."""

    def __init__(self, status: SlideStatus, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def says_disk_is_full(error: BaseException) -> bool:
    return any(
        isinstance(cause, DiskFullError) or _NO_ROOM_WORDS.search(str(cause)) for cause in _chain(error)
    )


def machine_fault(error: BaseException) -> str | None:
    """If the machine caused this error, what it lacked. The words are never the error's own."""
    for cause in _chain(error):
        if isinstance(cause, MemoryError) or _NO_MEMORY_WORDS.search(str(cause)):
            return _NO_MEMORY
        for code in _MACHINE_FAULTS:
            if (isinstance(cause, OSError) and cause.errno == code) or os.strerror(code) in str(cause):
                return os.strerror(code)
    return None


def as_slide_fault(error: BaseException) -> SlideError | None:
    """For an error in the work on one slide: the slide's fault, if that is what it is."""
    if machine_fault(error) == _NO_MEMORY and not isinstance(error, TemporaryError):
        return SlideError(SlideStatus.OUT_OF_MEMORY, "it needs more memory than there is")
    return error if isinstance(error, SlideError) else None


def is_temporary(error: BaseException) -> bool:
    """Looks at what led to the error too: a reader calls a slide corrupt when the disk failed under it."""
    kinds = (TemporaryError, ConnectionError, TimeoutError)
    return any(isinstance(cause, kinds) for cause in _chain(error)) or machine_fault(error) is not None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise TemporaryError(
            f"This needs {error.name}. In the Histo Assets checkout, run: pip install '.[{extra}]'"
        ) from error


def first_few(items: list[str], limit: int = 5) -> str:
    """Name some items of a list that may be very long."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
