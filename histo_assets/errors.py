"""Errors that a user can act on."""

from enum import StrEnum
from importlib import import_module
from types import ModuleType


class HistoError(Exception):
    """Shown to the user without a traceback. The message never holds a protected value."""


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


class SlideError(HistoError):
    """One slide cannot be used; the rest of its batch carries on."""

    def __init__(self, status: SlideStatus, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise HistoError(
            f"This needs {error.name}. In the Histo Assets checkout, run: pip install '.[{extra}]'"
        ) from error


def first_few(items: list[str], limit: int = 5) -> str:
    """Name some items of a list that may be very long."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
