"""Each donor's whole-blood expression."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.stats.linear_algebra import donor_means
from histo_assets.store.features import read_anndata, write_anndata
from histo_assets.tables.counts import Counts, log_cpm


@dataclass(frozen=True)
class Expression:
    donors: list[str]
    genes: list[str]
    ensembl_ids: list[list[str]]
    values: np.ndarray
    """Donors x genes, ln(1 + CPM), float32."""

    def of(self, donors: pl.Series) -> np.ndarray:
        place = {donor: at for at, donor in enumerate(self.donors)}
        return self.values[[place[donor] for donor in donors]]


def donor_expression(counts: Counts, samples: pl.DataFrame, min_expression: float) -> Expression:
    """A donor's samples are averaged. Samples without reads go, as do genes that no fold could select."""
    has_reads = counts.values.any(axis=1)
    donor_of = dict(samples.select("sample_id", "donor_id").rows())
    donors = np.array([donor_of[sample] for sample in counts.samples], dtype=str)[has_reads]
    values = log_cpm(counts.values)
    genes = np.flatnonzero(values.max(axis=0, initial=0) > min_expression)
    return Expression(
        np.unique(donors).tolist(),
        [counts.genes[at] for at in genes],
        [counts.ensembl_ids[at] for at in genes],
        donor_means(values[:, genes][has_reads], donors).astype(np.float32),
    )


def write_expression(expression: Expression, path: Path) -> None:
    import anndata
    import pandas as pd

    ids = [" ".join(gene_ids) for gene_ids in expression.ensembl_ids]
    data = anndata.AnnData(
        expression.values,
        obs=pd.DataFrame(index=pd.Index(expression.donors, dtype=object)),
        var=pd.DataFrame({"ensembl_ids": ids}, index=pd.Index(expression.genes, dtype=object), dtype=object),
    )
    write_anndata(data, path)


def read_expression(path: Path) -> Expression:

    stored = read_anndata(path)
    ids = [joined.split() for joined in stored.var["ensembl_ids"]]
    return Expression(list(stored.obs_names), list(stored.var_names), ids, np.asarray(stored.X))
