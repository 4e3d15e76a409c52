"""False discovery rates."""

import numpy as np
import polars as pl

from histo_assets.verdicts import holds


def with_q(effects: pl.DataFrame) -> pl.DataFrame:
    """Set `q` from `p` by Benjamini-Hochberg, over all rows: call it again on tables joined together.

    Rows from a clock or a blood model that does not hold are no part of the family, and get no `q`.
    """
    from scipy.stats import false_discovery_control

    p = effects["p"].to_numpy()
    is_tested, q = np.isfinite(p) & holds(effects).to_numpy(), np.full(len(p), np.nan)
    if "beats_null" in effects.columns:
        is_tested &= effects["beats_null"].fill_null(value=True).to_numpy()
    q[is_tested] = false_discovery_control(p[is_tested])
    return effects.with_columns(q=pl.Series(q, nan_to_null=True))


def with_q_within(column: str, effects: pl.DataFrame) -> pl.DataFrame:
    """A family for each value of `column`, so that true effects in one do not lower the bar in another."""
    return pl.concat([effects.clear(), *map(with_q, effects.partition_by(column))])
