"""Which genes change with age, and which with the age gap?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.analyses.expression.library_sizes import steady_library_sizes
from histo_assets.analyses.gap_tables import ABOUT_GAPS, effect_schema, verdict_of_gap
from histo_assets.analyses.settings import LibrarySize
from histo_assets.stats.covariates import COVARIATES
from histo_assets.stats.linear_algebra import donor_means
from histo_assets.stats.multiple_testing import with_q_within
from histo_assets.stats.regression import associate, in_unit
from histo_assets.store.features import read_anndata, write_anndata
from histo_assets.tables.counts import log_cpm

GENE_SCHEMA = effect_schema(
    {"target": pl.String, "gene": pl.String}, "log", {"mean_log_cpm": pl.Float64, "direction": pl.String}
)
GENE_COUNTS_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "target"), pl.String)
    | dict.fromkeys(("n_genes", "n_up", "n_down", "n"), pl.Int64)
    | ABOUT_GAPS
)
SELECTABLE_MEAN = 1.0
_SELECTED_SLOPE, _SELECTED_Q = 0.005, 0.05
_MIN_MEAN, _MIN_VARIANCE = 0.1, 1e-5


@dataclass(frozen=True)
class Expression:
    """One tissue's ln(1 + CPM), donors x genes."""

    donors: list[str]
    genes: list[str]
    values: np.ndarray

    @classmethod
    def from_counts(
        cls,
        counts: np.ndarray,
        donors: Sequence[str],
        genes: Sequence[str],
        library_size: LibrarySize = "steady",
    ) -> Expression:
        """Replicates are averaged, and genes that are silent or constant are dropped."""
        sizes = steady_library_sizes(counts) if library_size == "steady" else None
        values = donor_means(log_cpm(counts, sizes), np.array(donors))
        kept = (values.mean(axis=0) > _MIN_MEAN) & (values.var(axis=0) > _MIN_VARIANCE)
        return cls(sorted(set(donors)), np.array(genes)[kept].tolist(), values[:, kept].astype(np.float32))

    @classmethod
    def read(cls, path: Path) -> Expression:

        data = read_anndata(path)
        return cls(data.obs_names.tolist(), data.var_names.tolist(), np.asarray(data.X))

    def write(self, path: Path) -> None:
        import anndata
        import pandas as pd

        obs, var = (pd.DataFrame(index=pd.Index(names, dtype=object)) for names in (self.donors, self.genes))
        write_anndata(anndata.AnnData(self.values, obs=obs, var=var), path)

    def matched(self, gaps: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
        """The rows whose donor has expression, and that donor's place for each."""
        places = pl.DataFrame({"donor_id": self.donors}).with_row_index("place")
        rows = gaps.join(places, on="donor_id", maintain_order="left")
        return rows, rows["place"].to_numpy()


def gene_effects(
    gaps: pl.DataFrame, expression: Expression, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """One tissue: change in log expression for a year of age, and for a year of gap at the same age."""
    rows, places = expression.matched(gaps)
    values = expression.values[places]
    is_selected = (
        (pl.col("mean_log_cpm") > SELECTABLE_MEAN)
        & (pl.col("effect_log").abs() > _SELECTED_SLOPE)
        & (pl.col("q") < _SELECTED_Q)
    )
    direction = pl.when(pl.col("effect_log") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    effects = pl.concat(
        in_unit(associate(rows, values, target, covariates), "log").with_columns(
            target=pl.lit(target),
            gene=pl.Series(expression.genes, dtype=pl.String),
            mean_log_cpm=values.mean(axis=0, dtype=np.float64),
        )
        for target in ("age", "gap_adj")
    )
    effects = with_q_within("target", effects.with_columns(verdict_of_gap(rows, "target")))
    return effects.with_columns(
        tissue=pl.lit(rows["tissue"][0]),
        direction=pl.when(is_selected).then(direction),
        age_kind=pl.lit(age_kind_of(rows)),
    ).select(*GENE_SCHEMA)


def gene_counts(effects: pl.DataFrame) -> pl.DataFrame:
    counts = effects.group_by("tissue", "target", *ABOUT_GAPS).agg(
        pl.col("n").max(),
        n_genes=pl.len(),
        n_up=(pl.col("direction") == "up").sum(),
        n_down=(pl.col("direction") == "down").sum(),
    )
    return counts.select(*GENE_COUNTS_SCHEMA).cast(GENE_COUNTS_SCHEMA).sort("tissue", "target")
