"""An artifact is some files and a stamp. Without the stamp the files do not count."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from histo_assets.store.atomic import write_text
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


@dataclass(frozen=True)
class Artifact:
    stem: str
    """Each file is this path plus a suffix."""
    stamp_path: Path

    def path(self, suffix: str) -> Path:
        return Path(self.stem + suffix)

    def read_stamp(self) -> Stamp | None:
        """None unless the stamp and every file that it lists are there, at their full size."""
        stamp = self._stored_stamp()
        try:
            whole = stamp and all(
                self.path(suffix).stat().st_size == size for suffix, size in stamp.sizes.items()
            )
        except FileNotFoundError:
            return None
        return stamp if whole else None

    def commit(self, stamp: Stamp, drafts: dict[str, Path]) -> None:
        """Move drafts into place. A kill at any point leaves the old artifact, the new one or none."""
        self.stamp_path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.stamp_path.with_name(".lock")):
            old = self._stored_stamp()
            self.stamp_path.unlink(missing_ok=True)
            for suffix in old.sizes.keys() - drafts.keys() if old else ():
                self.path(suffix).unlink(missing_ok=True)
            for suffix, draft in drafts.items():
                self.path(suffix).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self.path(suffix))
            write_text(self.stamp_path, json.dumps(format_stamp("stamp") | {"stamp": asdict(stamp)}))

    def _stored_stamp(self) -> Stamp | None:
        try:
            stored = json.loads(self.stamp_path.read_bytes())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        check_version("stamp", stored["format_version"], self.stamp_path)
        return Stamp(**stored["stamp"])
