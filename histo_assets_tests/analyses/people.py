"""Made-up gaps tables."""

import numpy as np
import polars as pl


def gaps_table(n, rng, tissue="Lung"):
    return pl.DataFrame(
        {
            "slide_id": [f"d{i:04}-{tissue}" for i in range(n)],
            "donor_id": [f"d{i:04}" for i in range(n)],
            "tissue": tissue,
            "age": rng.uniform(20, 70, n),
            "age_kind": "exact",
            "sex": rng.choice(["male", "female"], n),
            "gap_adj": rng.normal(0, 4, n),
        }
    )


def assert_calibrated(p):
    """Of p-values from null data: no more fall under 0.05 than chance allows, and not far fewer."""
    p = np.asarray(p)
    assert abs((p < 0.05).mean() - 0.05) < 3.5 * np.sqrt(0.05 * 0.95 / len(p)), (p < 0.05).mean()
