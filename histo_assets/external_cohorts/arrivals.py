"""What lies in a cohort's folder, and for how long it has lain still."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import xxhash

from histo_assets.slides.files import SlideFile, as_in_table
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.feature_folders import feature_files, parts_of
from histo_assets.tables.features import read_features
from histo_assets.tables.matching import respell


@dataclass(frozen=True)
class Arrival:
    file: SlideFile
    signature: tuple[int, int]
    """Size and time. Schedules and sensors go by these, since they have no time to hash slides."""
    quiet_seconds: float


def slide_arrival(file: SlideFile, mpp: float | None) -> Arrival | None:
    return _arrival(replace(file, mpp=file.mpp or mpp), [file.path, *file.companions()])


def feature_arrivals(
    source: Path, metadata: pl.DataFrame, mpp: float | None
) -> tuple[SlideFeatures | None, list[Arrival]]:
    """From a folder of files. Or from one table, which is returned too, and whose rows go by their values."""
    if source.is_dir():
        files = (SlideFile(name, path, mpp) for name, path in feature_files(source).items())
        found = (_arrival(file, parts_of(file.path)) for file in as_in_table(files, metadata))
        return None, list(filter(None, found))
    table, quiet_seconds = respell(read_features(source), metadata), abs(time.time() - source.stat().st_ctime)
    return table, [
        Arrival(
            SlideFile(name, source),
            (values.nbytes, xxhash.xxh3_64_intdigest(values.tobytes())),
            quiet_seconds,
        )
        for name, values in zip(table.slide_ids, table.values, strict=True)
    ]


def _arrival(file: SlideFile, parts: Iterable[Path]) -> Arrival | None:
    try:
        stats = [path.stat() for path in parts]
    except FileNotFoundError:
        return None
    # A copy may carry the original's modification time from its first byte, but never its change time.
    # And a file server's clock may be ahead of this one.
    quiet_seconds = abs(time.time() - max(stat.st_ctime for stat in stats))
    return Arrival(
        file, (sum(stat.st_size for stat in stats), max(stat.st_mtime_ns for stat in stats)), quiet_seconds
    )
