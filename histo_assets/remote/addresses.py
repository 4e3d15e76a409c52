"""A file at an address: asking about it and downloading it, with retries."""

import io
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, unquote, urlsplit

from pydantic import StringConstraints

from histo_assets.errors import HistoError, SlideError, SlideStatus, TemporaryError, import_extra
from histo_assets.tables.spelling import SLIDE_SUFFIXES

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


ID_FIELD = "{slide_id}"
FIRST_WAIT_S = 1.0

_SCHEME = r"^(?i:https?|s3)://"
_SIGNING = re.compile(r"(?i)(?<=[?&])x-(amz|goog)-[^&]*&?")
_SILENCE_S, _MAX_WAIT_S = 60, 120

Address = Annotated[str, StringConstraints(pattern=_SCHEME)]


class TransferError(TemporaryError):
    """The server or the line is at fault, rather than the file."""


@dataclass(frozen=True)
class RemoteFile:
    url: str
    size: int | None = None
    signature: str | None = None
    """Changes with the contents. None until the server has been asked."""
    retries: int = 4
    """After a try that gets no further."""

    def __str__(self) -> str:
        """Without the password or token that an address may hold."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def identity(self) -> str:
        """An address that is signed again is still the same file."""
        return _SIGNING.sub("", self.url)

    @property
    def name(self) -> str:
        return PurePosixPath(self.url if self._is_s3 else unquote(urlsplit(self.url).path)).name

    @property
    def _is_s3(self) -> bool:
        return self.url.lower().startswith("s3:")

    def described(self) -> RemoteFile:
        return self._with(self._ask(lambda store, path: store.info(path)))

    def slides_within(self) -> list[RemoteFile]:
        if not self._is_s3:
            raise HistoError(f"{self} cannot be listed. Put {ID_FIELD} where the address has a slide's id.")
        # Of a folder that is not there, `find` finds nothing and `ls` complains.
        found = self._ask(lambda store, path: store.find(path, detail=True) or (store.ls(path) and {}))
        return [
            RemoteFile(f"s3://{name}")._with(details)
            for name, details in sorted((found or {}).items())
            if name.lower().endswith(SLIDE_SUFFIXES) and not name.rpartition("/")[2].startswith(".")
        ]

    def read_json(self) -> Any:
        return self._ask(lambda store, path: json.loads(store.cat_file(path)))

    def download(self, target: Path, on_progress: Callable[[int], object]) -> None:
        """Goes on from the bytes that `target` has. `on_progress` gets their count, and may raise to stop."""
        target.touch()
        furthest = target.stat().st_size

        def attempt(store: AbstractFileSystem, path: str) -> bool:
            """A flaky line still finishes a large file, since a try that gets further uses up no retry."""
            nonlocal furthest
            try:
                self._append(store, path, target, on_progress)
            except HistoError:
                raise
            except Exception:
                if target.stat().st_size <= furthest:
                    raise
                furthest = target.stat().st_size
                return False
            return True

        while not self._ask(attempt):
            pass

    def _append(
        self, store: AbstractFileSystem, path: str, target: Path, on_progress: Callable[[int], object]
    ) -> None:
        from fsspec import Callback

        have = target.stat().st_size if target.stat().st_size < (self.size or 0) else 0
        if self._is_s3:
            store.get_file(path, str(target), callback=Callback(hooks={"done": lambda _, n: on_progress(n)}))
        else:
            # Sizes and ranges are of the bytes as sent, so these must not be compressed on the way.
            headers = {"Accept-Encoding": "identity"}
            if have:
                version = (self.signature or "").partition("-")[2]
                headers |= {"Range": f"bytes={have}-"} | ({"If-Range": version} if version else {})
            answer = Callback()
            # A server may ignore the range, and send it all.
            with _Download(
                target, lambda: have if have + (answer.size or 0) == self.size else 0, on_progress
            ) as file:
                store.get_file(path, file, callback=answer, headers=headers)
        if self.size is not None and (got := target.stat().st_size) != self.size:
            raise ConnectionError(f"got {got:,} bytes of {self.size:,}")

    def _with(self, details: Mapping[str, Any]) -> RemoteFile:
        # Not Last-Modified, which servers that make up their answers set to the time of the request.
        return replace(self, size=details["size"], signature=f"{details['size']}-{details.get('ETag', '')}")

    def _ask[T](self, request: Callable[[AbstractFileSystem, str], T]) -> T:
        import tenacity

        store = _s3() if self._is_s3 else _http()
        path = self.url.partition("://")[2] if self._is_s3 else self.url

        def attempt() -> T:
            try:
                return request(store, path)
            except HistoError:
                raise
            except Exception as error:  # noqa: BLE001 (each transport has exceptions of its own)
                raise self._explain(error) from None

        def wait(state: tenacity.RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "wait_s", 0)
            return min(max(tenacity.wait_exponential(FIRST_WAIT_S)(state), asked), _MAX_WAIT_S)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_WorthRetryingError),
            stop=tenacity.stop_after_attempt(1 + self.retries),
            wait=wait,
            reraise=True,
        )(attempt)

    def _explain(self, error: Exception) -> HistoError:
        """In our own words, since the libraries' messages quote the whole address."""
        # Over HTTP, fsspec reports every fault as a missing file, with the true one as its cause.
        cause = error if self._is_s3 else error.__cause__ or error
        status = getattr(cause, "status", None)
        if isinstance(cause, FileNotFoundError) or status in (404, 410):
            return SlideError(SlideStatus.MISSING_FILE, f"{self} does not exist")
        if isinstance(cause, PermissionError) or status in (401, 403) or "Credential" in type(cause).__name__:
            return TransferError(f"{self}: access was refused. See docs/remote.md for credentials.")
        reason = f"HTTP {status}" if status else getattr(cause, "strerror", None) or type(cause).__name__
        fault = _WorthRetryingError(f"{self} could not be fetched ({reason}).")
        asked = (getattr(cause, "headers", None) or {}).get("Retry-After", "")
        fault.wait_s = int(asked) if asked.isdigit() else 0
        return fault


class _WorthRetryingError(TransferError):
    wait_s = 0


class _Download(io.BufferedWriter):
    """Keeps the file's first `start` bytes. That is known only with the answer's first bytes."""

    def __init__(self, path: Path, start: Callable[[], int], on_progress: Callable[[int], object]) -> None:
        super().__init__(io.FileIO(path, "r+"))
        self._start: Callable[[], int] | None = start
        self._on_progress = on_progress

    def write(self, data: Any) -> int:
        if self._start:
            self.truncate(self.seek(self._start()))
            self._start = None
        self._on_progress(self.tell() + len(data))
        return super().write(data)


def is_address(text: object) -> bool:
    return isinstance(text, str) and re.match(_SCHEME, text) is not None


def filled_in(pattern: str, slide_id: str) -> RemoteFile:
    is_s3 = pattern.lower().startswith("s3:")
    return RemoteFile(pattern.replace(ID_FIELD, slide_id if is_s3 else quote(slide_id, safe="")))


def _http() -> AbstractFileSystem:
    import aiohttp
    import fsspec

    # By default aiohttp gives up on any download after five minutes, and ignores proxy settings.
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=_SILENCE_S, sock_read=_SILENCE_S)
    return fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True})


def _s3() -> AbstractFileSystem:
    # One stream a file goes straight to disk, where parallel parts would each be held in memory.
    return import_extra("s3fs", "s3").S3FileSystem(use_listings_cache=False, max_concurrency=1)
