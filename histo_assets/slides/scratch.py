"""Local copies of remote files: fetched ahead of use, within a limit, and removed after."""

import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

from filelock import FileLock, Timeout
from pydantic import Field, NonNegativeFloat, PositiveFloat

from histo_assets.errors import HistoError, TemporaryError
from histo_assets.remote.addresses import RemoteFile, TransferError
from histo_assets.settings import Settings, StudyPath
from histo_assets.store.digests import file_digest
from histo_assets.tables.spelling import SLIDE_SUFFIXES

_PREFIX = "histo-scratch-"
_MAX_FAULTS_IN_A_ROW = 10


class ScratchSettings(Settings):
    folder: StudyPath | None = None
    """By default the system's temporary folder."""
    max_gb: PositiveFloat = 20
    downloads: int = Field(default=4, ge=1, le=64)
    recheck_days: NonNegativeFloat = 7
    """How long a slide that is not in a listed folder is taken to be unchanged."""


@dataclass
class _Copy:
    remote: RemoteFile
    path: Path
    room: int = 0
    error: HistoError | None = None


class Scratch:
    def __init__(self, settings: ScratchSettings, on_fetched: Callable[[RemoteFile, str], None]) -> None:
        """`on_fetched` gets each file as the server described it, and the digest of its contents."""
        self._settings, self._on_fetched = settings, on_fetched
        self._held: dict[str, _Copy] = {}

    def holds(self, remote: RemoteFile) -> bool:
        return remote.url in self._held

    @contextmanager
    def local(self, remote: RemoteFile) -> Iterator[Path]:
        """The copy that `windows` holds, or else one that is fetched now."""
        with closing(self.windows({} if self.holds(remote) else {"": remote})) as fetched:
            next(fetched, None)
            if error := self._held[remote.url].error:
                raise error
            yield self._held[remote.url].path

    def windows(self, remotes: Mapping[str, RemoteFile]) -> Generator[list[str]]:
        """Yield the keys of files that have arrived or failed to. Each list is held until the next.

        A list fills at most about half of the room, so that downloads go on while it is used.
        """
        if not remotes:
            return
        with _own_folder(self._settings.folder) as folder:
            limit = min(int(self._settings.max_gb * 1e9), shutil.disk_usage(folder).free * 9 // 10)
            downloads = _Downloads(folder, limit, self._settings.downloads, self._on_fetched)
            with closing(downloads):
                downloads.start(remotes)
                left = len(remotes)
                while left:
                    window = downloads.take()
                    left -= len(window)
                    self._held |= {copy.remote.url: copy for copy in window.values()}
                    try:
                        yield list(window)
                    finally:
                        for copy in window.values():
                            self._held.pop(copy.remote.url, None)
                            downloads.release(copy)


class _Downloads:
    def __init__(
        self, folder: Path, limit: int, n_threads: int, on_fetched: Callable[[RemoteFile, str], None]
    ) -> None:
        self._folder, self._limit, self._on_fetched = folder, limit, on_fetched
        self._free, self._change = limit, threading.Condition()
        self._pool = ThreadPoolExecutor(n_threads, thread_name_prefix="download")
        self._ended: SimpleQueue[Future[tuple[str, _Copy]]] = SimpleQueue()
        self._is_closed, self._faults = False, 0

    def start(self, remotes: Mapping[str, RemoteFile]) -> None:
        for key, remote in remotes.items():
            self._pool.submit(self._fetch, key, remote).add_done_callback(self._ended.put)

    def take(self) -> dict[str, _Copy]:
        window: dict[str, _Copy] = {}
        room = 0
        while not window or (not self._ended.empty() and room < self._limit / 2):
            key, copy = self._ended.get().result()
            self._faults = self._faults + 1 if isinstance(copy.error, TransferError) else 0
            if self._faults == _MAX_FAULTS_IN_A_ROW:
                raise TransferError(f"{self._faults} downloads failed in a row. The last: {copy.error}")
            window[key], room = copy, room + copy.room
        return window

    def release(self, copy: _Copy) -> None:
        copy.path.unlink(missing_ok=True)
        self._give_back(copy, copy.room)

    def close(self) -> None:
        with self._change:
            self._is_closed = True
            self._change.notify_all()
        self._pool.shutdown(cancel_futures=True)

    def _fetch(self, key: str, remote: RemoteFile) -> tuple[str, _Copy]:
        # Some readers go by the suffix. The rest of the name is the server's, and stays out of our paths.
        suffix = next((end for end in SLIDE_SUFFIXES if remote.name.lower().endswith(end)), "")
        copy = _Copy(remote, self._folder / f"{uuid.uuid4().hex}{suffix}")
        try:
            known = remote if remote.signature else remote.described()
            self._reserve(copy, self._limit // 2 if known.size is None else known.size)
            known.download(copy.path, lambda size: self._check(copy, size, copy.room))
            self._give_back(copy, copy.room - copy.path.stat().st_size)
            self._on_fetched(known, file_digest(copy.path))
        except HistoError as error:
            copy.error = error
            self.release(copy)
        return key, copy

    def _reserve(self, copy: _Copy, size: int) -> None:
        with self._change:
            self._change.wait_for(lambda: self._is_closed or size <= self._free or size > self._limit)
            self._check(copy, size, self._limit)
            self._free, copy.room = self._free - size, size

    def _give_back(self, copy: _Copy, size: int) -> None:
        with self._change:
            self._free, copy.room = self._free + size, copy.room - size
            self._change.notify_all()

    def _check(self, copy: _Copy, size: int, room: int) -> None:
        if self._is_closed:
            raise TemporaryError("The download was stopped.")
        if size > room:
            raise TemporaryError(
                f"{copy.remote} does not fit in the {room / 1e9:.3g} GB that it may use in "
                f"{self._folder.parent}. Raise scratch.max_gb, or set scratch.folder to a larger disk."
            )


@contextmanager
def _own_folder(parent: Path | None) -> Iterator[Path]:
    """Locked while in use, so that the folders of killed runs can be told apart and removed."""
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for mark in parent.glob(f"{_PREFIX}*/in-use"):
        with suppress(Timeout, OSError), FileLock(mark.with_name("lock"), timeout=0):
            shutil.rmtree(mark.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as name, FileLock(Path(name, "lock")):
        Path(name, "in-use").touch()
        yield Path(name)
