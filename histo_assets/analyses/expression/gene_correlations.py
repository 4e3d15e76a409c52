"""How does each gene of a curated list, such as the matrix genes, go with the age gap?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.expression.genes import Expression
from histo_assets.analyses.gap_tables import ABOUT_GAPS, each_tissue
from histo_assets.stats.covariates import COVARIATES, column_of, varying
from histo_assets.stats.linear_algebra import donor_means
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import slopes

GENE_CORRELATION_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "gene_set", "gene"), pl.String)
    | dict.fromkeys(("rho", "low_rho", "high_rho", "p", "q", "unadjusted_rho", "set_mean_rho"), pl.Float64)
    | {"n": pl.Int64, "adjusted_for": pl.String}
    | ABOUT_GAPS
)
_FIELLER = 1.06
"""Fisher's z of a rank correlation has this much more variance than that of Pearson's."""


def gene_correlations(
    gaps: pl.DataFrame, expression: Expression, curated: pl.DataFrame, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """One tissue: Spearman's correlation of each listed gene with the gap, given the covariates."""
    from scipy.stats import rankdata

    genes = pl.DataFrame({"gene": expression.genes}).with_row_index("column")
    listed = genes.join(
        curated.select("gene_set", symbol="gene"),
        left_on=pl.col("gene").str.to_uppercase(),
        right_on="symbol",
    ).sort("gene_set", "gene")

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        donors = rows["donor_id"].rank("dense").to_numpy()
        gap = donor_means(rows["gap_adj"].to_numpy(), donors)
        ranked = rows.unique("donor_id", keep="first").sort("donor_id").with_columns(gap_adj=gap)
        values = expression.values[np.ix_(ranked["place"].to_numpy(), listed["column"].to_numpy())]
        ranks, ranked = rankdata(values, axis=0), ranked.with_columns(_in_ranks(ranked))
        effects = slopes(ranked, ranks, "gap_adj", covariates)
        r, margin = pl.col("r"), pl.lit(1.96 * (_FIELLER / (effects["freedom"] - 1)).sqrt())
        return with_q(
            effects.hstack(listed.select("gene_set", "gene")).with_columns(
                rho=r,
                low_rho=(r.arctanh() - margin).tanh().fill_nan(None),
                high_rho=(r.arctanh() + margin).tanh().fill_nan(None),
                adjusted_for=pl.lit(", ".join(map(column_of, varying(ranked, covariates)))),
                unadjusted_rho=slopes(ranked, ranks, "gap_adj", ())["r"],
                set_mean_rho=r.mean().over("gene_set"),
            )
        )

    return each_tissue(expression.matched(gaps)[0], GENE_CORRELATION_SCHEMA, test)


def _in_ranks(donors: pl.DataFrame) -> list[pl.Expr]:
    """The gap's trend with age is given the scale of the gap's ranks."""
    gap = pl.col("gap_adj")
    trend = (
        [pl.col("expected_age") * gap.rank().std() / gap.std()] if "expected_age" in donors.columns else []
    )
    return [pl.col("^(gap_adj|ischemic_minutes)$").rank(), *trend]
