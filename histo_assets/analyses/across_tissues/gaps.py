"""Does a donor age as a whole, or in one tissue?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.analyses.gap_tables import adjusted_gaps, each_tissue, effect_schema
from histo_assets.analyses.slide_map.maps import embed
from histo_assets.stats.covariates import COVARIATES, only_age
from histo_assets.stats.linear_algebra import z_scores
from histo_assets.stats.regression import associate, in_unit, slopes
from histo_assets.verdicts import holds, worst_verdict

CORRELATION_SCHEMA = effect_schema({"other_tissue": pl.String}, "years")
OUTLIERS_SCHEMA = pl.Schema(
    {"donor_id": pl.String, "n_outlying": pl.Int64, "n_sampled": pl.Int64}
    | {"tissues": pl.String, "dominant_tissue": pl.String}
    | dict.fromkeys(("dominant_z", "umap_1", "umap_2"), pl.Float64)
    | {"age_kind": pl.String}
)


def gap_matrix(gaps: pl.DataFrame, column: str = "gap_adj") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted donors and tissues, and the mean gap of each pair: NaN where the tissue was not sampled."""
    means = gaps.group_by("donor_id", "tissue").agg(pl.col(column).mean())
    donors, rows = np.unique(means["donor_id"].to_numpy(), return_inverse=True)
    tissues, columns = np.unique(means["tissue"].to_numpy(), return_inverse=True)
    matrix = np.full((len(donors), len(tissues)), np.nan)
    matrix[rows, columns] = means[column].to_numpy()
    return donors, tissues, matrix


def gap_correlations(
    gaps: pl.DataFrame, min_donors: int = 20, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """Each pair of tissues once: years of gap in `other_tissue` for a year in `tissue`, and their `r`."""
    gaps = adjusted_gaps(gaps, covariates)
    # With its trend, by which the regression can tell what two gaps share through an age bracket.
    with_trend = gaps.with_columns(
        pl.col("gap_adj", "plain_gap") + gaps.get_column("expected_age", default=0)
    )
    (donors, tissues, matrix), plain_matrix = gap_matrix(with_trend), gap_matrix(with_trend, "plain_gap")[2]
    by_tissue = {rows["tissue"][0]: rows for rows in gaps.partition_by("tissue")}

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        later = tissues > rows["tissue"][0]
        cells = np.ix_(np.searchsorted(donors, rows["donor_id"].to_numpy()), later)
        plain = slopes(
            rows.with_columns(gap_adj="plain_gap"), plain_matrix[cells], "gap_adj", only_age(covariates)
        )
        effects = associate(rows, matrix[cells], "gap_adj", covariates).with_columns(
            plain_effect=plain["effect"],
            plain_p=plain["p"],
            other_tissue=pl.Series(tissues[later].tolist(), dtype=pl.String),
            verdict=pl.Series(
                [worst_verdict(rows, by_tissue[name]) for name in tissues[later]], dtype=pl.String
            ),
        )
        return in_unit(effects, "years").filter(pl.col("n") >= min_donors)

    return each_tissue(gaps, CORRELATION_SCHEMA, test)


def outlying_donors(
    gaps: pl.DataFrame,
    threshold: float = 3,
    covariates: Sequence[str] = COVARIATES,
    *,
    both_ways: bool = False,
    umap: bool = False,
) -> pl.DataFrame:
    """Donors with a gap at least `threshold` standard deviations above its tissue's mean.

    Gaps are adjusted for the covariates first, and only clocks that hold count.
    """
    donors, tissues, matrix = gap_matrix(adjusted_gaps(gaps.filter(holds(gaps)), covariates))
    z = z_scores(matrix)
    hits = np.where((np.abs(z) if both_ways else z) >= threshold, z, 0)
    kept = np.flatnonzero(hits.any(axis=1))
    mapped = embed(hits[kept]) if umap else None
    places = [(None, None)] * len(kept) if mapped is None else mapped.obsm["X_umap"].tolist()
    rows, age_kind = [], age_kind_of(gaps)
    for at, place in zip(kept, places, strict=True):
        outlying, top = tissues[hits[at] != 0], np.abs(hits[at]).argmax()
        counts = (len(outlying), int(np.isfinite(z[at]).sum()))
        rows.append((donors[at], *counts, "; ".join(outlying), tissues[top], hits[at, top], *place, age_kind))
    return pl.DataFrame(rows, schema=OUTLIERS_SCHEMA, orient="row")
