"""Slide files on disk, and their ids."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SlideFile:
    slide_id: str
    path: Path
    mpp: float | None = None
    """Overrides the file's own pixel size."""
