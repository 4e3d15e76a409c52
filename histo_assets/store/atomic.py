"""Files appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def draft_path(target: Path) -> Path:
    """A hidden, unused name beside the target. It keeps the suffix, which some writers go by."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".draft-{uuid.uuid4().hex}{target.suffix}")


def flush(path: Path) -> None:
    """Without this, a power cut can leave a renamed file at its full size but without its contents."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces the target only if the block succeeds."""
    draft = draft_path(target)
    try:
        yield draft
        flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")
