"""HTTP downloads that retry, resume and appear only when whole."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
from filelock import FileLock
from tqdm import tqdm

from histo_assets.errors import HistoError

T = TypeVar("T")

_TIMEOUT_S = 60
_MAX_WAIT_S = 120
_CHUNK_BYTES = 2**16


class UnreachableError(HistoError):
    """The server, rather than one file, is at fault."""


class _PassingError(Exception):
    def __init__(self, reason: str, wait_s: float = 0) -> None:
        super().__init__(reason)
        self.wait_s = wait_s


_TEMPORARY = (
    _PassingError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


@dataclass
class Downloader:
    mirror: str | None = None
    """Serves `https://host/path` as `<mirror>/host/path`."""
    retries: int = 5
    first_wait_s: float = 1
    session: requests.Session = field(default_factory=requests.Session)

    def json(self, url: str, parameters: dict[str, int]) -> Any:
        def attempt() -> Any:
            response = self._get(url, params=parameters)
            _check_status(response)
            try:
                return response.json()
            except requests.JSONDecodeError:
                raise _PassingError("the answer is not whole JSON") from None

        return self._retry(url, attempt)

    def file(self, url: str, target: Path, starts: tuple[bytes, ...] = ()) -> bool:
        """Whether it had to be downloaded. `starts` are the first bytes that such a file may have."""
        target.parent.mkdir(parents=True, exist_ok=True)
        part, tag, lock = (target.with_name(f".{target.name}.{end}") for end in ("part", "tag", "lock"))
        with FileLock(lock):
            if is_needed := not target.exists():
                self._complete(url, part, tag, target.name)
                with part.open("rb") as file:
                    head = file.read(64)
                tag.unlink()
                if (
                    not head
                    or re.match(rb"(?i)\s*<(!doctype|html|\?xml)", head)
                    or not head.startswith(starts or b"")
                ):
                    part.unlink()
                    raise HistoError(f"{self._address(url)} sent something else, such as a web page.")
                part.replace(target)
        lock.unlink(missing_ok=True)
        return is_needed

    def _complete(self, url: str, part: Path, tag: Path, name: str) -> None:
        """Only attempts that get no further count as retries, so a flaky line still finishes a large file."""
        furthest = _size(part)

        def attempt() -> bool:
            nonlocal furthest
            try:
                self._append(url, part, tag, name)
            except _TEMPORARY:
                if _size(part) <= furthest:
                    raise
                furthest = _size(part)
                return False
            return True

        while not self._retry(url, attempt):
            pass

    def _append(self, url: str, part: Path, tag: Path, name: str) -> None:
        """`tag` holds the size and version of the file that `part` is the start of."""
        have = _size(part) if tag.exists() else 0
        # Sizes and ranges are of the bytes as sent, so these must not be compressed on the way.
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        with self._get(url, headers=headers, stream=True) as response:
            if have and response.status_code == 416:
                tag.unlink()
                raise _PassingError("the server refused to resume")
            _check_status(response)
            sent = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            length = (
                "" if "Content-Encoding" in response.headers else response.headers.get("Content-Length", "")
            )
            start, total = (
                (int(sent[1]), int(sent[2])) if sent else (0, int(length) if length.isdigit() else None)
            )
            version = f"{total} {response.headers.get('ETag')} {response.headers.get('Last-Modified')}"
            if not start:
                part.write_bytes(b"")
                tag.write_text(version)
            elif start != have or tag.read_text() != version:
                tag.unlink(missing_ok=True)
                raise _PassingError("the file changed on the server")
            progress = tqdm(
                desc=name, total=total, initial=start, unit="B", unit_scale=True, leave=False, disable=None
            )
            with progress, part.open("ab") as file:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    progress.update(file.write(chunk))
        if total is not None and _size(part) != total:
            raise _PassingError(f"got {_size(part):,} bytes of {total:,}")

    def _address(self, url: str) -> str:
        parts = urlsplit(url)
        return f"{self.mirror.rstrip('/')}/{parts.netloc}{parts.path}" if self.mirror else url

    def _get(self, url: str, **options: Any) -> requests.Response:
        return self.session.get(self._address(url), timeout=_TIMEOUT_S, **options)

    def _retry(self, url: str, attempt: Callable[[], T]) -> T:
        backoff = tenacity.wait_exponential(self.first_wait_s)

        def wait(state: tenacity.RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "wait_s", 0)
            return min(max(backoff(state), asked), _MAX_WAIT_S)

        retry, stop = (
            tenacity.retry_if_exception_type(_TEMPORARY),
            tenacity.stop_after_attempt(self.retries + 1),
        )
        try:
            return tenacity.Retrying(retry=retry, stop=stop, wait=wait, reraise=True)(attempt)
        except _TEMPORARY as error:
            reason = error if isinstance(error, _PassingError) else "the connection failed"
            raise UnreachableError(
                f"{self._address(url)}: {reason}. Run the command again to resume."
            ) from None
        except requests.RequestException as error:
            raise HistoError(f"{self._address(url)}: {error}") from None


def _check_status(response: requests.Response) -> None:
    status = f"HTTP {response.status_code} {response.reason}"
    if response.status_code in (408, 429) or response.status_code >= 500:
        asked = response.headers.get("Retry-After", "")
        raise _PassingError(status, int(asked) if asked.isdigit() else 0)
    if not response.ok:
        raise HistoError(f"{response.url}: {status}.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
