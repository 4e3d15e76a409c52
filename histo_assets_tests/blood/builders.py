import numpy as np
import polars as pl

from histo_assets.blood.expression import Expression
from histo_assets.tables.counts import Counts, log_cpm


def donors(n=90, n_genes=150, signal=0.04, seed=0):
    """Counts, expression and target rows. Ten genes follow the gap, half follow age, a fifth are rare."""
    rng = np.random.default_rng(seed)
    age, gap = rng.uniform(20, 70, n), rng.normal(0, 4, n)
    gap -= np.polyval(np.polyfit(age, gap, 1), age)
    logs = rng.normal(0, 0.2, (n, n_genes)) + rng.normal(0, 0.5, n_genes)
    logs[:, :10] += signal * gap[:, None]
    logs[:, ::2] += 0.02 * (age[:, None] - 45)
    logs[:, -n_genes // 5 :] -= 8.4
    values = rng.poisson(np.exp(logs) * 20_000).astype(np.float32)
    names, genes = [f"D{at:04}" for at in range(n)], [f"GENE{at}" for at in range(n_genes)]
    ids = [[f"ENSG{at:011}"] for at in range(n_genes)]
    rows = pl.DataFrame(
        {
            "tissue": "Lung",
            "donor_id": names,
            "age": age,
            "age_kind": "exact",
            "tissue_gap": gap,
            "n_tissues": 1,
        }
    )
    return Counts(names, genes, ids, values), Expression(names, genes, ids, log_cpm(values)), rows
