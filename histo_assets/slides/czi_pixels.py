"""Read a CZI's pixels, in this process or in one that may crash."""

import faulthandler
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from pylibCZIrw import czi

_CACHE_BYTES = 512 * 2**20
"""Camera fields lie on no grid, so a row of them is kept for the next row of blocks."""

Area = tuple[int, int, int, int]


def open_reader(path: Path) -> AbstractContextManager[czi.CziReader]:
    return czi.open_czi(
        str(path),
        cache_options=czi.CacheOptions(max_memory_usage=_CACHE_BYTES),
        reader_options=czi.ReaderOptions(enable_mask_awareness=True),
    )


def read_bgr(reader: czi.CziReader, area: Area, downsample: int) -> np.ndarray | None:
    """None where the area is corrupt."""
    try:
        return reader.read(area, zoom=1 / downsample, pixel_type="Bgr24", background_pixel=(1.0, 1.0, 1.0))
    except RuntimeError, ValueError, IndexError:
        return None


class IsolatedReader:
    """Damaged JPEG XR data can crash libCZI. In a process of its own, that loses only the area."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._process: Any = None
        # One read at a time, so that a crash is never blamed on another thread's area.
        self._lock = Lock()

    def read_bgr(self, area: Area, downsample: int) -> np.ndarray | None:
        # Unlike multiprocessing, loky does not run the user's script again in the new process.
        from joblib.externals import loky

        with self._lock:
            self._process = self._process or loky.ProcessPoolExecutor(1)
            try:
                return self._process.submit(_read_in_child, self._path, area, downsample).result()
            except loky.BrokenProcessPool:
                self.close()
                return None

    def close(self) -> None:
        if self._process:
            self._process.shutdown(kill_workers=True)
            self._process = None


_child_files = ExitStack()


@cache
def _child_reader(path: Path) -> czi.CziReader:
    faulthandler.disable()
    return _child_files.enter_context(open_reader(path))


def _read_in_child(path: Path, area: Area, downsample: int) -> np.ndarray | None:
    return read_bgr(_child_reader(path), area, downsample)
