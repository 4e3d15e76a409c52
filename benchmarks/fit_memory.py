"""Peak memory of `histo fit`, as a multiple of its feature matrix."""

import io
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import Row
from benchmarks.worker import peak_memory_gb

_N_SLIDES, _N_FEATURES = 20_000, 3072
_CASES = (("h5ad", 1), ("parquet", 1), ("csv", 1), ("parquet", 10), ("parquet", 40))
"""The file's format, and the number of tissues that share the slides."""


def fit_memory(_repeats: int) -> Iterator[Row]:
    matrix_gb = 4 * _N_SLIDES * _N_FEATURES / 2**30
    with tempfile.TemporaryDirectory() as scratch:
        rows = _write_features(folder := Path(scratch))
        for kind, n_tissues in _CASES:
            rows.with_columns(tissue=pl.int_range(pl.len()) % n_tissues).write_csv(folder / "slides.csv")
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                elapsed, peak_gb = pool.submit(_fit, folder / f"features.{kind}").result()
            yield Row(
                f"`histo fit`, {_N_SLIDES:,} x {_N_FEATURES:,}, {kind}, {n_tissues} tissue(s)",
                f"{peak_gb:.2f} GB, {elapsed:.0f} s",
                f"{matrix_gb:.2f} GB (the matrix)",
                f"{peak_gb / matrix_gb:.1f}x",
            )


def _write_features(folder: Path) -> pl.DataFrame:
    """Synthetic, in each format. Returns the slides' rows."""
    from anndata import AnnData

    rng, ids = np.random.default_rng(0), pl.Series("slide_id", [f"S{i}" for i in range(_N_SLIDES)])
    age = rng.uniform(20, 70, _N_SLIDES)
    causes = np.column_stack([(age + rng.normal(0, 7, _N_SLIDES)) / 30, rng.normal(size=(_N_SLIDES, 63))])
    values = causes @ rng.normal(size=(64, _N_FEATURES)) + rng.normal(0, 3, (_N_SLIDES, _N_FEATURES))
    table = pl.DataFrame(values.astype(np.float32)).insert_column(0, ids)
    table.write_parquet(folder / "features.parquet")
    table.write_csv(folder / "features.csv")
    AnnData(table.to_pandas().set_index("slide_id")).write_h5ad(folder / "features.h5ad")
    return pl.DataFrame({"slide_id": ids, "donor_id": ids, "age": age})


def _fit(features: Path) -> tuple[float, float]:
    from histo_assets.cli.standalone import fit

    start = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        fit(features, features.with_name("slides.csv"), features.with_name("out"))
    return time.perf_counter() - start, peak_memory_gb()
