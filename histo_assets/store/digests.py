"""Content hashes."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

import xxhash

from histo_assets.store.atomic import write_text

_encode = json.JSONEncoder(sort_keys=True).encode


def digest(value: object) -> str:
    """Hash anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(_encode(value).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


class DigestMemo:
    """Hashes an input once, and again only when its signature changes: for a file, its size or time.

    Going by content means that copying, touching or uploading a slide does not redo its features.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, path: Path, *, may_read: bool = True) -> str:
        """Where reading is needed but not allowed, gives a value that no stored result was made from."""
        try:
            stat = path.stat()
            signature = f"{stat.st_size}-{stat.st_mtime_ns}"
            if known := self.known(str(path), signature):
                return known
            if not may_read:
                return f"unread {signature}"
            content = file_digest(path)
        except FileNotFoundError:
            return "absent"
        except OSError:
            # The step that reads the file will name the fault.
            return "unreadable"
        with suppress(OSError):  # On a full disk, `histo status` must still work.
            self.record(str(path), signature, content)
        return content

    def known(self, name: str, signature: str | None) -> str | None:
        """With no signature, whatever was last recorded."""
        try:
            recorded, _, content = self._memo(name).read_bytes().decode().rpartition(" ")
        except FileNotFoundError:
            return None
        return content if signature in (None, recorded) else None

    def record(self, name: str, signature: str, content: str) -> None:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        write_text(self._memo(name), f"{signature} {content}")

    def age_seconds(self, name: str) -> float | None:
        """Since it was last recorded."""
        try:
            return time.time() - self._memo(name).stat().st_mtime
        except FileNotFoundError:
            return None

    def _memo(self, name: str) -> Path:
        return self.folder / digest(name)
