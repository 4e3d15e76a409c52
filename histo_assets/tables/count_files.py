"""The layouts of a gene count file. Each reader gives the file's rows as they are, for chosen samples."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.spelling import clean, header_key
from histo_assets.tables.table import BINARY_STARTS, read_table
from histo_assets.tables.text_files import gunzipped, read_bytes

ENSEMBL_ID = r"ENS[A-Z]*G\d{11}"
STREAM_FROM_BYTES = 16 * 2**20
"""Larger text is read in blocks, and must be plain UTF-8 without title rows."""
_BLOCK_BYTES = 32 * 2**20
_BLOCK_CELLS = 16_000_000
_NAME_KEYS = (
    *("symbol", "genesymbol", "hgncsymbol", "externalgenename", "genename", "featurename", "genesymbols"),
    *("gene", "genes", "geneid", "geneids", "name", "id", "featureid", "description"),
    *("ensembl", "ensemblid", "ensemblgeneid"),
)
"""Best place for a symbol first."""
_OTHER_KEY = re.compile(
    r"|unnamed\d+|index|indexlevel\d+|chr|chrom(osome)?|start|end|strand|(gene|effective)?length"
    r"|(gene)?(bio)?type|entrez(gene)?(id)?|transcriptids?"
)
_COMMON_GENES = {"ACTB", "GAPDH", "B2M", "TP53", "HBB", "A1BG", "TSPAN6"}


@dataclass(frozen=True)
class CountFile:
    samples: list[str]
    labels: list[pl.Series]
    """Text columns that may name the genes, the likeliest to hold symbols first."""
    values: np.ndarray
    """Samples x genes, float32; NaN where a cell is no number."""


def read_count_file(path: Path, wanted: Collection[str] | None) -> CountFile:
    start = read_bytes(path, 8)
    if start.startswith(b"\x89HDF"):
        return _read_h5ad(path, wanted)
    is_text = not start.startswith(BINARY_STARTS)
    is_gct = start.removeprefix(b"\xef\xbb\xbf").startswith((b"#1.2", b"#1.3"))
    if is_gct or (is_text and path.stat().st_size > STREAM_FROM_BYTES):
        return _read_stream(path, wanted, is_gct=is_gct)
    table = read_table(path, _NAME_KEYS)
    layout = _Layout.of(path, table.headers, wanted)
    values = np.empty((len(layout.numbers), len(table.rows)), np.float32)
    for row, column in enumerate(layout.numbers):
        values[row] = table.numbers(column).to_numpy()
    return layout.assemble([table.text(column) for column in layout.labels], values)


@dataclass(frozen=True)
class _Layout:
    """Which columns to read. Genes are usually in rows; if they are in columns, all are needed."""

    path: Path
    headers: list[str]
    wanted: Collection[str] | None
    labels: list[int]
    numbers: list[int]
    genes_in_columns: bool

    @classmethod
    def of(cls, path: Path, headers: list[str], wanted: Collection[str] | None) -> _Layout:
        if not headers or re.match(ENSEMBL_ID, headers[0]) or headers[0] in _COMMON_GENES:
            raise HistoError(f"{path} has no header row. Add one: gene, then a name for each sample.")
        keys = [header_key(header) for header in headers]
        named = [keys.index(key) for key in _NAME_KEYS if key in keys]
        data = [
            at
            for at, key in enumerate(keys)
            if at and key not in _NAME_KEYS and not _OTHER_KEY.fullmatch(key)
        ]
        if not data:
            raise HistoError(f"{path} has no columns of counts. It needs one for genes, then one a sample.")
        if any(headers[at] in _COMMON_GENES or re.match(ENSEMBL_ID, headers[at]) for at in data):
            return cls(path, headers, wanted, [0], data, genes_in_columns=True)
        chosen = _choose(path, [headers[at] for at in data], wanted)
        labels = list(dict.fromkeys([*named, 0]))
        return cls(path, headers, wanted, labels, [data[at] for at in chosen], genes_in_columns=False)

    def assemble(self, labels: list[pl.Series], values: np.ndarray) -> CountFile:
        names = [self.headers[at] for at in self.numbers]
        if not self.genes_in_columns:
            return CountFile(names, labels, values)
        samples = labels[0].fill_null("").to_list()
        chosen = _choose(self.path, samples, self.wanted)
        return CountFile([samples[at] for at in chosen], [pl.Series(names)], values.T[chosen])


def _choose(path: Path, samples: Sequence[str], wanted: Collection[str] | None) -> list[int]:
    keep = set(samples if wanted is None else wanted)
    if repeated := [name for name, count in Counter(samples).items() if count > 1 and name in keep]:
        raise HistoError(f"{path} has several samples named {first_few(repeated)}. Give each its own name.")
    return [at for at, name in enumerate(samples) if name in keep]


def _read_stream(path: Path, wanted: Collection[str] | None, *, is_gct: bool) -> CountFile:
    import pyarrow as pa
    import pyarrow.csv

    with gunzipped(path) as stream:
        try:
            header = stream.readline()
            # GCT 1.3 says how many columns and rows of annotation precede the counts.
            sizes = [int(size) for size in stream.readline().split()] if is_gct else []
            label_columns, label_rows = sizes[2:4] if len(sizes) > 3 else (0, 0)
            while header.removeprefix(b"\xef\xbb\xbf").startswith(b"#"):
                header = stream.readline()
            for _ in range(label_rows):
                stream.readline()
            text = header.decode("utf-8-sig")
            separator = max("\t,;", key=text.count)
            headers = [clean(cell) for cell in next(csv.reader([text], delimiter=separator), [])]
            for at in range(1, min(label_columns + 1, len(headers))):
                headers[at] = headers[at] if header_key(headers[at]) in _NAME_KEYS else ""
            below = stream.tell()
            if len(next(csv.reader([stream.readline().decode()], delimiter=separator))) == len(headers) + 1:
                headers = ["", *headers]  # R's write.table gives the row names no header.
            stream.seek(below)
            layout = _Layout.of(path, headers, wanted)
            types = {str(at): pa.string() for at in layout.labels}
            types |= {str(at): pa.float32() for at in layout.numbers}
            batches = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(headers)))),
                    block_size=_BLOCK_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
            )
            cells = pa.Table.from_batches(batches, batches.schema)
        except (ValueError, csv.Error) as error:
            raise HistoError(
                f"{path} is incomplete, or not UTF-8 text with a count for each gene and sample "
                f"({str(error)[:100]})."
            ) from None
    values = np.empty((len(layout.numbers), cells.num_rows), np.float32)
    for row, column in enumerate(layout.numbers):
        values[row] = cells[str(column)].to_numpy()
    return layout.assemble([pl.Series(cells[str(column)]) for column in layout.labels], values)


def _read_h5ad(path: Path, wanted: Collection[str] | None) -> CountFile:
    """The layer `counts` if there is one, else X."""
    import h5py
    from anndata.io import read_elem, sparse_dataset

    try:
        with h5py.File(path) as file:
            samples = [clean(str(name)) for name in read_elem(file["obs"]).index]
            genes = read_elem(file["var"])
            chosen = _choose(path, samples, wanted)
            stored = file["layers/counts" if "layers/counts" in file else "X"]
            is_sparse = isinstance(stored, h5py.Group)
            matrix = sparse_dataset(stored) if is_sparse else stored
            values = np.empty((len(chosen), len(genes)), np.float32)
            step = 1 + _BLOCK_CELLS // max(len(genes), 1)
            for first in range(0, len(chosen), step):
                block = matrix[np.array(chosen[first : first + step])]
                values[first : first + step] = block.toarray() if is_sparse else block
    except OSError, KeyError, TypeError, ValueError:
        raise HistoError(f"{path} is not a whole h5ad file with counts in X or the layer `counts`.") from None
    columns = {header_key(str(name)): genes[name] for name in genes.columns}
    labels = [columns[key] for key in _NAME_KEYS if key in columns and key != "description"] + [genes.index]
    texts = [pl.Series([name if isinstance(name, str) else None for name in label]) for label in labels]
    return CountFile([samples[at] for at in chosen], [text.cast(pl.String) for text in texts], values)
