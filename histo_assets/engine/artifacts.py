"""An artifact is some files and a stamp. Without the stamp the files do not count."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from histo_assets.store.atomic import flush
from histo_assets.store.formats import check_version, format_stamp
from histo_assets.store.outputs import OutputSet


@dataclass(frozen=True)
class Stamp:
    fingerprint: str
    """Of the inputs and settings that the artifact was made from."""
    digest: str = ""
    """Of the result. Steps downstream go by it, so a rebuild with an equal result stops there."""
    parts: dict[str, str] | None = None
    """A digest for each partition downstream, where each reads only its own share."""
    sizes: dict[str, int] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """Shown in Dagster and by `histo status`, so never a protected value."""
    error: str | None = None
    retry_at: float | None = None
    """Set when the machine was at fault and not the inputs: the Unix time from which to try again."""
    tries: int = 0
    """How often in a row such a fault has stopped the build."""
    sources: dict[str, list[str]] | None = None
    """For a whole-study artifact, by step, the partitions that its last good result was made from."""
    had_result: bool = False
    """For a failure: whether a good result came before it."""

    @property
    def has_had_result(self) -> bool:
        return self.had_result or not self.error

    @property
    def is_retry_due(self) -> bool:
        return self.retry_at is not None and self.retry_at <= time.time()


@dataclass(frozen=True)
class Artifact:
    stem: str
    """Each file is this path plus a suffix."""
    stamp_path: Path
    published: OutputSet | None = None
    """For files that lie among the user's own."""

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

    def last_stamp(self) -> Stamp | None:
        """Whatever has become of its files."""
        return _stored_stamp(self.stamp_path)

    def unchanged_suffixes(self) -> list[str]:
        """Of the files that have the size that a stamp gives."""
        stamps = filter(None, map(_stored_stamp, (self.stamp_path, self._next_stamp)))
        sizes = [(suffix, size) for stamp in stamps for suffix, size in stamp.sizes.items()]
        return [
            end for end, size in sizes if self.path(end).is_file() and self.path(end).stat().st_size == size
        ]

    def commit(self, stamp: Stamp, drafts: dict[str, Path]) -> None:
        """Move drafts into place. A kill at any point leaves the old artifact, the new one or none.

        A failure leaves published files as they are.
        Stamps are not flushed: one that a power cut damages counts as none, and costs only its artifact.
        """
        for draft in drafts.values():
            flush(draft)
        self.stamp_path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock():
            if self.published:
                self.published.keep()
            else:
                for suffix in self._listed() - drafts.keys():
                    self.path(suffix).unlink(missing_ok=True)
            # Written before the files move, so that the next commit knows of those that a kill leaves.
            self._next_stamp.write_text(json.dumps(format_stamp("stamp") | {"stamp": vars(stamp)}))
            self.stamp_path.unlink(missing_ok=True)
            if not self.published:
                for suffix, draft in drafts.items():
                    self.path(suffix).parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(self.path(suffix))
            elif not stamp.error:
                self.published.replace({self.published_name(end): draft for end, draft in drafts.items()})
            self._next_stamp.replace(self.stamp_path)

    def published_name(self, suffix: str) -> str:
        assert self.published
        return self.path(suffix).relative_to(self.published.folder).as_posix()

    def forget(self) -> None:
        """Ends the artifact, and leaves its files."""
        for stamp_path in (self.stamp_path, self._next_stamp):
            stamp_path.unlink(missing_ok=True)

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
    except FileNotFoundError, ValueError:
        return None
    check_version("stamp", stored["format_version"], path)
    # Format 1 has another name for one field.
    return Stamp(**{name.replace("facts", "details"): value for name, value in stored["stamp"].items()})
