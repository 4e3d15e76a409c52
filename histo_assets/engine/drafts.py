"""The folder in which builds write their drafts, and who is at work in it."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CLAIM = ".claim"


@contextmanager
def claim(folder: Path, name: str) -> Iterator[None]:
    """Wait until no other process works on `name`. The system ends a claim when its process dies."""
    while True:
        with _held(folder / (name + _CLAIM), os.O_CREAT, fcntl.LOCK_EX) as is_ours:
            if is_ours:
                yield
                return


def remove_abandoned(folder: Path) -> None:
    """A build claims before it writes, so a draft older than every living claim has lost its process."""
    drafts = [path for path in folder.iterdir() if path.suffix != _CLAIM]
    oldest = float("inf")
    for path in folder.glob(f"*{_CLAIM}"):
        with suppress(FileNotFoundError):
            try:
                with _held(path, 0, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    pass
            except BlockingIOError:
                oldest = min(oldest, path.stat().st_mtime_ns)
    for path in drafts:
        with suppress(FileNotFoundError):
            if path.stat().st_ctime_ns < oldest:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def _held(path: Path, flags: int, operation: int) -> Iterator[bool]:
    """False if the last holder removed the file meanwhile. A `FileLock` would leave 77,000 files behind."""
    with os.fdopen(os.open(path, os.O_RDWR | flags, 0o666), "r+b") as file:
        fcntl.flock(file, operation)
        is_ours = False
        try:
            with suppress(FileNotFoundError):
                is_ours = os.path.samestat(os.fstat(file.fileno()), path.stat())
            yield is_ours
        finally:
            if is_ours:
                path.unlink(missing_ok=True)
            # Closing is not enough where a forked worker shares the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)
