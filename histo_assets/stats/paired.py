"""Models' errors on the same slides, with paired intervals."""

import numpy as np
import polars as pl

_RESAMPLES = 2000

PAIRED_SCHEMA = pl.Schema(
    {"model": pl.String, "reference": pl.String, "n_slides": pl.Int64, "n_donors": pl.Int64}
    | {f"{name}_years{end}": pl.Float64 for name in ("mae", "difference") for end in ("", "_low", "_high")}
)


def paired_errors(rows: pl.DataFrame, predicted: dict[str, np.ndarray], seed: int) -> pl.DataFrame:
    """Each model's MAE, and that minus the first model's. Every resample of donors serves all the models."""
    _, donors, n_slides = np.unique(rows["donor_id"].to_numpy(), return_inverse=True, return_counts=True)
    age, n = rows["age"].to_numpy(), len(n_slides)
    sums = np.column_stack([np.bincount(donors, np.abs(ages - age)) for ages in predicted.values()])
    draws = np.vstack([np.ones(n), np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), _RESAMPLES)])
    mae = draws @ sums / (draws @ n_slides)[:, None]
    columns = {
        "model": list(predicted),
        "reference": next(iter(predicted)),
        "n_slides": len(rows),
        "n_donors": n,
    }
    for name, values in (("mae_years", mae), ("difference_years", mae - mae[:, :1])):
        low, high = np.quantile(values[1:], (0.025, 0.975), axis=0)
        columns |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    return pl.DataFrame(columns).cast(PAIRED_SCHEMA)
