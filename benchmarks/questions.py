"""A lab's own variables, and folders of other tools' tile features. All data are synthetic."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import polars as pl

import histo_assets as ha
from benchmarks.interfaces import histo
from benchmarks.measuring import WORK, Row, alternately, seconds
from histo_assets.studies.creation import create_study

_SLIDES, _DONORS, _VARIABLES = 25_713, 980, 200
_POOLING = """
import sys, time
from pathlib import Path
from histo_assets.tables.features import read_features
start = time.perf_counter()
read_features(Path(sys.argv[1]))
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _sheet(n_slides: int, n_tissues: int) -> pl.DataFrame:
    """Numbers, yes/no, grades and categories in turn, each missing for its own twentieth of the donors."""
    rng, n = np.random.default_rng(0), round(n_slides / n_tissues / _SLIDES * 40 * _DONORS)
    words = (["yes", "no"], ["none", "mild", "severe"], ["north", "south", "east"])
    drawn = (
        rng.choice(words[at % 4 - 1], n) if at % 4 else rng.normal(size=n).round(2)
        for at in range(_VARIABLES)
    )
    donors = pl.DataFrame(
        [
            pl.Series(f"v{at}", values).set(pl.Series(rng.random(n) < 0.05), None)
            for at, values in enumerate(drawn)
        ]
    )
    donors = donors.with_columns(
        donor_id=pl.format("d{}", pl.int_range(n)),
        age=rng.integers(20, 71, n),
        sex=rng.choice(["male", "female"], n),
        site=rng.choice(["A", "B", "C"], n),
    )
    pairs = rng.choice(n * n_tissues, n_slides, replace=False)
    return donors[pairs % n].with_columns(
        slide_id=pl.format("s{}", pl.int_range(n_slides)), tissue=(pairs // n).astype(str)
    )


def variables(repeats: int) -> Iterator[Row]:
    for n_slides, n_tissues in ((500, 1), (_SLIDES, 40), (_SLIDES, 1)):
        with tempfile.TemporaryDirectory() as scratch:
            sheet, rng = _sheet(n_slides, n_tissues), np.random.default_rng(1)
            table, features, study = (
                Path(scratch, name) for name in ("sheet.csv", "features.parquet", "study")
            )
            sheet.write_csv(table)
            values = np.outer(sheet["age"], rng.normal(size=16)) + rng.normal(0, 30, (n_slides, 16))
            pl.DataFrame(values).with_columns(sheet["slide_id"]).write_parquet(features)
            create_study(study, table, None, [features])
            histo("run", study, "--select", "slide_ages,results")
            gaps = study / "results" / "age_gaps.csv"
            runs = {
                "python": partial(seconds, partial(ha.associate, gaps, table)),
                "command": partial(
                    histo, "associate", gaps, "--metadata", table, "--out", Path(scratch, "e.csv")
                ),
            }
            times, dagster = alternately(runs, repeats), histo("run", study, "--select", "variable_effects")
        yield Row(
            f"{_VARIABLES} variables on {n_slides:,} slides of {n_tissues} tissue(s)",
            f"{times['python']:.1f} s (Python)",
            result=(
                f"{times['command']:.1f} s (`histo associate`), {dagster:.1f} s (`histo run`), with figures"
            ),
        )


def tile_folders(_repeats: int) -> Iterator[Row]:
    """Each slide is a link to one of 20 files, so the page cache stands in for a very fast disk."""
    tiles = np.random.default_rng(0).random((10_000, 1536), np.float32)
    for layout, dtype, chunks in (
        ("a row to a chunk", "f4", (1, 1536)),
        ("contiguous", "f4", None),
        ("half precision", "f2", None),
    ):
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            paths = [Path(scratch, f"{at}.h5") for at in range(1000)]
            with h5py.File(paths[0], "w") as file:
                file.create_dataset("features", data=tiles.astype(dtype), chunks=chunks)
            for at, path in enumerate(paths[1:], start=1):
                (shutil.copyfile if at < 20 else os.link)(paths[0 if at < 20 else at % 20], path)
            plain = seconds(partial(subprocess.run, ["cat", *paths], stdout=subprocess.DEVNULL, check=True))
            ours, peak_kb = map(
                float, subprocess.check_output([sys.executable, "-c", _POOLING, scratch]).split()
            )
            gb = len(paths) * paths[0].stat().st_size / 1e9
        yield Row(
            f"Pool 1,000 slides of 10,000 x 1,536, {layout}",
            f"{gb / ours:.1f} GB/s, {peak_kb / 1e6:.2f} GB of memory",
            f"{gb / plain:.1f} GB/s (`cat`)",
            f"{plain / ours:.0%}",
        )
