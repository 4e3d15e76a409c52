"""Blood samples from an ARCHS4 gene-level HDF5 file, which is far too large to load."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.blood.archs4_labels import Labels
from histo_assets.blood.case_control import CASE_CONTROL_SCHEMA
from histo_assets.errors import HistoError
from histo_assets.tables.count_files import CountFile
from histo_assets.tables.counts import Counts, checked_counts

if TYPE_CHECKING:
    import h5py

_TEXTS = ("geo_accession", "series_id", "characteristics_ch1", "source_name_ch1", "instrument_model")
_NUMBERS = ("readsaligned", "singlecellprobability")
_GENE_NAMES = ("symbol", "gene_symbol", "ensembl_gene_id", "ensembl_gene")
_METADATA_ROWS = 50_000
_BATCH_SAMPLES = 500
_SPAN_SAMPLES = 256


def select_samples(path: Path, labels: Labels) -> pl.DataFrame:
    """Every blood sample, as CASE_CONTROL_SCHEMA. Those to use have no `exclusion_reason`."""
    rows: list[dict] = []
    with _opened(path) as file:
        meta = file["meta/samples"]
        for first in range(0, len(meta["geo_accession"]), _METADATA_ROWS):
            block = slice(first, first + _METADATA_ROWS)
            columns = [_text(meta[name], block) for name in _TEXTS] + [meta[name][block] for name in _NUMBERS]
            samples = (dict(zip(_TEXTS + _NUMBERS, row, strict=True)) for row in zip(*columns, strict=True))
            rows += filter(None, map(labels.describe, samples))
    manifest = pl.DataFrame(rows, schema=CASE_CONTROL_SCHEMA)
    reason = pl.col("exclusion_reason")
    for group, least in (("series", labels.min_series_samples), ("disease", labels.min_group_samples)):
        small = pl.when(reason.is_null().sum().over(group) < least).then(pl.lit(f"too few in {group}"))
        manifest = manifest.with_columns(reason.fill_null(small))
    return manifest


def read_archs4_counts(path: Path, samples: Collection[str]) -> Iterator[Counts]:
    """In batches. Only the stored chunks that hold these samples are read."""
    with _opened(path) as file:
        matrix, genes = file["data/expression"], file["meta/genes"]
        names = [pl.Series(_text(genes[name])) for name in _GENE_NAMES if name in genes]
        ids = pl.Series(_text(file["meta/samples/geo_accession"]))
        if not names or matrix.shape != (len(names[0]), len(ids)):
            raise HistoError(f"{path}: data/expression is not meta/genes by meta/samples.")
        columns = ids.is_in(list(samples)).arg_true().to_list()
        width = min(matrix.chunks[1] if matrix.chunks else _SPAN_SAMPLES, _SPAN_SAMPLES)
        for first in range(0, len(columns), _BATCH_SAMPLES):
            batch = columns[first : first + _BATCH_SAMPLES]
            # Samples that share a chunk are read together, so that it is unpacked once.
            spans = [np.array(list(span)) for _, span in groupby(batch, lambda column: column // width)]
            parts = [matrix[:, span[0] : span[-1] + 1].T[span - span[0]] for span in spans]
            values = np.concatenate(parts, dtype=np.float32, casting="unsafe")
            yield checked_counts(CountFile(ids.gather(batch).to_list(), names, values), path)


def _text(dataset: h5py.Dataset, rows: slice = slice(None)) -> list[str]:
    return dataset.asstr("utf-8", "replace")[rows].tolist()


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    import h5py

    if not path.is_file():
        raise HistoError(f"There is no ARCHS4 file {path}.")
    try:
        with h5py.File(path) as file:
            yield file
    except (OSError, KeyError) as error:
        raise HistoError(f"{path} is not a whole ARCHS4 gene-level file, version 2: {error}") from None
