"""Made-up expression and gene sets."""

import numpy as np
import polars as pl

from histo_assets.analyses.expression.genes import Expression
from histo_assets_tests.analyses.people import gaps_table

GENES = [f"G{at}" for at in range(1200)]
SETS = pl.DataFrame({"library": "test", "gene_set": [f"S{at // 30:02}" for at in range(1200)], "gene": GENES})


def sets_of(genes_by_name):
    rows = [("test", name, str(gene)) for name, genes in genes_by_name.items() for gene in genes]
    return pl.DataFrame(rows, schema=SETS.schema, orient="row")


def tissue(seed, per_gap_year, n=150, n_changing=30):
    """The first genes rise by 0.02 a year of age."""
    rng = np.random.default_rng(seed)
    gaps = gaps_table(n, rng).with_columns(age_bio=pl.col("age") + pl.col("gap_adj"))
    values = rng.uniform(3, 8, 1200) + rng.normal(0, 0.2, (n, 1200))
    change = gaps.select(0.02 * (pl.col("age") - 45) + per_gap_year * pl.col("gap_adj"))
    values[:, :n_changing] += change.to_numpy()
    return gaps, Expression(gaps["donor_id"].to_list(), GENES, values.astype(np.float32))
