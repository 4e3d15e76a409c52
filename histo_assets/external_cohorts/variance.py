"""Do a cohort's features follow age at all, whatever another cohort's clock makes of them?"""

from typing import Any

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.fitting import Learner
from histo_assets.clocks.near_equal import joined_donors, near_equal_sets
from histo_assets.clocks.recalibration import MIN_DONORS, donor_numbers
from histo_assets.clocks.settings import ClockSettings
from histo_assets.stats import metrics
from histo_assets.stats.design import Design

_MAX_PCS, _DONORS_PER_PC = 50, 5

COHORT_VARIANCE_SCHEMA = pl.Schema(
    dict.fromkeys(("n_slides", "n_donors", "n_pcs"), pl.Int64)
    | dict.fromkeys(
        (
            "variance_share",
            "chance_variance_share",
            "pc_r2",
            "pc_r2_adjusted",
            "own_clock_mae_years",
            "own_clock_r2",
            "own_clock_pearson_r",
            "baseline_mae_years",
        ),
        pl.Float64,
    )
    | {"age_kind": pl.String}
)


def age_in_features(values: np.ndarray, rows: pl.DataFrame, seed: int = 0) -> dict[str, Any] | None:
    """None with too few donors. Every row has an age; the variance figures count each donor once."""
    donors, age = donor_numbers(rows), rows["age"].to_numpy()
    slides_per_donor = np.bincount(donors)
    if (n := len(slides_per_donor)) < MIN_DONORS or not np.ptp(age) or not np.ptp(values, axis=0).any():
        return None
    means = np.zeros((n, values.shape[1]))
    np.add.at(means, donors, values / slides_per_donor[donors, None])
    centred_age = (donor_age := np.bincount(donors, age) / slides_per_donor) - donor_age.mean()
    means = means[:, np.ptp(means, axis=0) > 0]
    scores, singular_values, _ = np.linalg.svd((means - means.mean(0)) / means.std(0), full_matrices=False)
    r2_by_pc = np.square(centred_age @ scores) / (centred_age @ centred_age)
    n_pcs = min(_MAX_PCS, n // _DONORS_PER_PC, means.shape[1])
    pc_r2 = r2_by_pc[:n_pcs].sum()

    settings = ClockSettings(seed=seed)
    # No other tissue shares these donors, so the folds can be dealt evenly.
    groups = joined_donors(donors, near_equal_sets(Design.of(values), np.zeros(len(rows), int)))
    if (n_groups := len(np.unique(groups))) < MIN_DONORS:
        return None
    groups = np.unique(groups, return_inverse=True)[1]
    folds = np.random.default_rng(seed).permutation(n_groups)[groups] % settings.folds
    predicted = Learner(settings, len(rows)).out_of_fold(values, age[:, None], groups, folds)[:, 0]
    accuracy = metrics.accuracy(age, predicted, donors, seed)
    return {
        "n_slides": len(rows),
        "n_donors": n,
        "n_pcs": n_pcs,
        "variance_share": r2_by_pc @ singular_values**2 / np.square(singular_values).sum(),
        "chance_variance_share": 1 / (n - 1),
        "pc_r2": pc_r2,
        "pc_r2_adjusted": 1 - (1 - pc_r2) * (n - 1) / (n - 1 - n_pcs),
        **{f"own_clock_{name}": accuracy[name] for name in ("mae_years", "r2", "pearson_r")},
        "baseline_mae_years": metrics.baseline_mae(age, folds),
        "age_kind": age_kind_of(rows),
    }
