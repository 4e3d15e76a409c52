"""Raw gene counts from GCT, CSV or TSV (gzipped or not), a workbook, Parquet or h5ad."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.tables.count_files import ENSEMBL_ID, CountFile, read_count_file
from histo_assets.tables.spelling import blank_missing, clean_cells

_TALLY = r"^(__|N_(unmapped|multimapping|noFeature|ambiguous)$)"
"""HTSeq and STAR list the reads they could not assign among the genes."""


@dataclass(frozen=True)
class Counts:
    samples: list[str]
    genes: list[str]
    """Symbols. A gene without one goes by its Ensembl id."""
    ensembl_ids: list[list[str]]
    """For each gene, without versions: none if the file has none, several where rows were summed."""
    values: np.ndarray
    """Samples x genes, float32."""

    def summed(self) -> Counts:
        """One column for each symbol, in order of first appearance."""
        ids: dict[str, list[str]] = {}
        for gene, gene_ids in zip(self.genes, self.ensembl_ids, strict=True):
            ids.setdefault(gene, []).extend(gene_ids)
        if len(ids) == len(self.genes):
            return self
        place = {gene: at for at, gene in enumerate(ids)}
        values = sum_columns(self.values, np.array([place[gene] for gene in self.genes]), len(ids))
        return Counts(self.samples, list(ids), [sorted(set(gene_ids)) for gene_ids in ids.values()], values)


def read_counts(path: Path, samples: Collection[str] | None = None) -> Counts:
    """Those of `samples` that the file has (default: all), in the file's order, duplicate symbols summed.

    Memory follows the samples chosen, not the file. With none of them in the file, the result has no rows.
    """
    return read_count_rows(path, samples).summed()


def read_count_rows(path: Path, samples: Collection[str] | None = None) -> Counts:
    """As `read_counts`, but a symbol may repeat."""
    return checked_counts(read_count_file(path, samples), path)


def checked_counts(file: CountFile, path: Path) -> Counts:
    """Name the genes, and refuse values that are not raw counts."""
    symbols, ids = _gene_names(file.labels, path)
    genes = symbols.fill_null(ids)
    is_gene = (genes.is_not_null() & ~genes.str.contains(_TALLY)).fill_null(value=False)
    values = file.values if is_gene.all() else file.values[:, is_gene.to_numpy()]
    counts = Counts(
        file.samples,
        genes.filter(is_gene).to_list(),
        [[gene_id] if gene_id else [] for gene_id in ids.filter(is_gene).to_list()],
        values,
    )
    for sample, row in zip(counts.samples, values, strict=True):
        if (bad := ~np.isfinite(row) | (row < 0) | (row != np.rint(row))).any():
            named = first_few([counts.genes[at] for at in np.flatnonzero(bad)])
            raise HistoError(
                f"{path}, sample {sample}, gene {named}: not a count. Give raw counts, whole and not "
                "negative, rather than TPM, logs or scaled values. Round Salmon's or RSEM's estimated counts."
            )
    return counts


def sum_columns(values: np.ndarray, targets: np.ndarray, width: int) -> np.ndarray:
    """Add each column into the column `targets` names. A negative target drops it."""
    summed = np.empty((len(values), width), np.float32)
    bins = np.where(targets < 0, width, targets)
    for row, counts in enumerate(values):
        summed[row] = np.bincount(bins, counts, minlength=width + 1)[:width]
    return summed


def log_cpm(values: np.ndarray, library_sizes: np.ndarray | None = None) -> np.ndarray:
    """ln(1 + counts per million), samples x genes, float32. A library is by default the row's sum."""
    sizes = values.sum(axis=1, dtype=np.float64) if library_sizes is None else library_sizes
    scaled = values * (1e6 / np.maximum(sizes, 1)).astype(np.float32)[:, None]
    return np.log1p(scaled, out=scaled)


def _gene_names(labels: list[pl.Series], path: Path) -> tuple[pl.Series, pl.Series]:
    """Symbols and Ensembl ids, told apart by their look: headers such as `Name` are used for either."""
    symbols = ids = None
    for label in labels:
        names = blank_missing(clean_cells(label))
        found = names.str.extract(f"^({ENSEMBL_ID})")
        if 2 * found.count() > names.count():
            # A column may mix the two, as in ARCHS4 or `ENSG00000075624|ACTB`.
            ids = found if ids is None or found.count() > ids.count() else ids
        elif symbols is None and 2 * names.str.contains(r"^[A-Za-z_]\S*$").sum() > names.count():
            symbols, ids = names, found if ids is None else ids
    if ids is None:
        raise HistoError(f"{path} has no genes by symbol or Ensembl id. Put either in the first column.")
    if symbols is None:
        rest = clean_cells(labels[0]).str.replace(rf"^{ENSEMBL_ID}[.\d]*(_PAR_Y)?[|_:]?", "")
        symbols = rest.set(~rest.str.contains(r"^[A-Za-z_]\S*$").fill_null(value=False), None)
    return symbols, ids
