"""A user's file as bytes or text, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

import charset_normalizer

from histo_assets.errors import HistoError

MAX_BYTES = 4 * 2**30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UNSURE_IN_CP1252 = re.compile(
    r"[^\x00-\x7f\xa0áàâäåçéëíîóôöúüýßÉÖÜµ°±²·\xd7½€\u2013\u2014\u2018\u2019\u201c\u201d…]"
    r"|(?<=[a-z])[ÉÖÜ€]|[€…][a-z]|[A-Za-z](?:[\u2013\u2014\u2018\u201c\u201d]|\u2019(?![st]\b))[a-z]"
)
"""Bytes that are other letters in a Central European or Mac file, which nothing in the file tells apart."""


@contextmanager
def gunzipped(path: Path) -> Iterator[gzip.GzipFile | BufferedReader]:
    """The file's contents as a stream, whether it is gzipped or not."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise HistoError(f"{path} is a damaged or incomplete gzip file. Copy it again.") from None


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The file's first `count` bytes, or all of them, after gunzipping."""
    try:
        with gunzipped(path) as stream:
            if count >= 0:
                return stream.read(count)
            blocks: list[bytes] = []
            while block := stream.read(2**24):
                blocks.append(block)
                if max(stream.tell(), path.stat().st_size) > MAX_BYTES:
                    raise HistoError(f"{path} holds over {MAX_BYTES // 2**30} GiB. Save it as Parquet.")
            return b"".join(blocks)
    except OSError as error:
        raise HistoError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    # With a larger sample, the library's taste in text makes it read some valid UTF-8 as cp1252.
    text = charset_normalizer.from_bytes(
        read_bytes(path),
        steps=1,
        chunk_size=1,
        threshold=10,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if text is None or "\0" in str(text):
        raise HistoError(f"{path} is not readable as text. Save it as CSV UTF-8.")
    if text.encoding == "cp1252" and (unsure := _UNSURE_IN_CP1252.search(str(text))):
        line = len(str(text)[: unsure.end()].splitlines())
        raise HistoError(
            f"{path}, line {line}: the file is not UTF-8, and has a letter that could be read in "
            "several ways. Save it as CSV UTF-8."
        )
    return str(text)
