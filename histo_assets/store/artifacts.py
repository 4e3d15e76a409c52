"""An artifact is some files and a stamp. Without the stamp the files do not count."""

import json
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from histo_assets.store.atomic import flush
from histo_assets.store.formats import check_version, format_stamp


@dataclass(frozen=True)
class Stamp:
    fingerprint: str
    """Of the inputs and settings that the artifact was made from."""
    digest: str = ""
    """Of the result. Steps downstream go by it, so a rebuild with an equal result stops there."""
    parts: dict[str, str] | None = None
    """A digest for each partition downstream, where each reads only its own share."""
    sizes: dict[str, int] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """Shown in Dagster and by `histo status`, so never a protected value."""
    error: str | None = None
    retry_at: float | None = None
    """Set when the machine was at fault and not the inputs: the Unix time from which to try again."""
    tries: int = 0
    """How often in a row such a fault has stopped the build."""

    @property
    def is_retry_due(self) -> bool:
        return self.retry_at is not None and self.retry_at <= time.time()


@dataclass(frozen=True)
class Artifact:
    stem: str
    """Each file is this path plus a suffix."""
    stamp_path: Path

    def path(self, suffix: str) -> Path:
        return Path(self.stem + suffix)

    def read_stamp(self) -> Stamp | None:
        """None unless the stamp and every file that it lists are there, at their full size."""
        stamp = _stored_stamp(self.stamp_path)
        try:
            whole = stamp and all(
                self.path(suffix).stat().st_size == size for suffix, size in stamp.sizes.items()
            )
        except FileNotFoundError:
            return None
        return stamp if whole else None

    def commit(self, stamp: Stamp, drafts: dict[str, Path]) -> None:
        """Move drafts into place. A kill at any point leaves the old artifact, the new one or none.

        Stamps are not flushed: one that a power cut damages counts as none, and costs only its artifact.
        """
        for draft in drafts.values():
            flush(draft)
        self.stamp_path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock():
            for suffix in self._listed() - drafts.keys():
                self.path(suffix).unlink(missing_ok=True)
            # Written before the files move, so that the next commit knows of those that a kill leaves.
            self._next_stamp.write_text(json.dumps(format_stamp("stamp") | {"stamp": vars(stamp)}))
            self.stamp_path.unlink(missing_ok=True)
            for suffix, draft in drafts.items():
                self.path(suffix).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self.path(suffix))
            self._next_stamp.replace(self.stamp_path)

    def move_files(self, stem: str) -> list[Path]:
        """Give the files another stem, which ends the artifact. Returns where they were."""
        moved = []
        with self._lock():
            for suffix in sorted(self._listed()):
                if (path := self.path(suffix)).exists():
                    Path(stem + suffix).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(path, stem + suffix)
                    moved.append(path)
            for stamp_path in (self.stamp_path, self._next_stamp):
                stamp_path.unlink(missing_ok=True)
        return moved

    @property
    def _next_stamp(self) -> Path:
        return Path(f"{self.stamp_path}.next")

    def _lock(self) -> FileLock:
        return FileLock(self.stamp_path.with_name(".lock"))

    def _listed(self) -> set[str]:
        stamps = map(_stored_stamp, (self.stamp_path, self._next_stamp))
        return {suffix for stamp in stamps if stamp for suffix in stamp.sizes}


def _stored_stamp(path: Path) -> Stamp | None:
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    check_version("stamp", stored["format_version"], path)
    return Stamp(**stored["stamp"])
