"""Content hashes."""

import hashlib
import json
from pathlib import Path

import xxhash

from histo_assets.store.atomic import write_text


def digest(value: object) -> str:
    """Hash anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


class DigestMemo:
    """Hashes an input file once, and again only when its size or time changes.

    Going by content means that copying or touching a slide does not redo its features.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, path: Path) -> str:
        try:
            stat = path.stat()
        except FileNotFoundError:
            return "absent"
        signature = f"{stat.st_size}-{stat.st_mtime_ns} "
        memo = self.folder / digest(str(path))
        if memo.exists() and (known := memo.read_text()).startswith(signature):
            return known.removeprefix(signature)
        content = file_digest(path)
        write_text(memo, signature + content)
        return content
