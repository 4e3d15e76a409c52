"""Searching users' folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from histo_assets.errors import HistoError

_SYSTEM_FOLDERS = {"lost+found", "System Volume Information", "@eaDir", "#recycle", "__MACOSX"}
_STORE = ".zarr"
"""A folder that is one file to its user, and holds thousands."""


def search(folder: Path, suffixes: tuple[str, ...], visited: set[object] | None = None) -> Iterator[Path]:
    """Follows links, but enters no folder twice."""
    visited = set() if visited is None else visited
    if (own := identity(folder)) in visited:
        return
    visited.add(own)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise HistoError(f"Cannot search {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith((".", "$RECYCLE")) or entry.name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir() and not entry.name.endswith(_STORE):
            yield from search(folder / entry.name, suffixes, visited)
        elif entry.name.lower().endswith(suffixes):
            yield folder / entry.name


def identity(path: Path) -> object:
    try:
        stat = path.stat()
    except OSError:
        return path.absolute()
    return stat.st_dev, stat.st_ino
