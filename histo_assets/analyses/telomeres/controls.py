"""Would telomeres go as well with a clock that never saw the true ages?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import ABOUT_GAPS, each_tissue
from histo_assets.analyses.telomeres.effects import with_telomeres
from histo_assets.clocks.batches import shuffled_ages
from histo_assets.clocks.covariates import covariate_columns, find_levels
from histo_assets.clocks.fitting import Learner
from histo_assets.clocks.settings import ClockSettings
from histo_assets.stats.covariates import COVARIATES, batch_numbers
from histo_assets.stats.folds import group_numbers
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import associate, slopes

TELOMERE_CONTROL_SCHEMA = pl.Schema(
    {"tissue": pl.String}
    | dict.fromkeys(
        ("r", "shuffled_r", "low_shuffled_r", "high_shuffled_r", "p", "q", "age_bio_r"), pl.Float64
    )
    | {"n_shuffles": pl.Int64, "n": pl.Int64}
    | ABOUT_GAPS
)


def shuffled_predictions(gaps: pl.DataFrame, features: np.ndarray, settings: ClockSettings) -> np.ndarray:
    """Slides x shuffles, out of fold, from ridge clocks fitted on ages shuffled between donors."""
    donors, age = group_numbers(gaps), gaps["age"].to_numpy()
    shuffled = shuffled_ages(age, donors, batch_numbers(gaps), settings.permutations, settings.seed)
    covariates = covariate_columns(gaps, find_levels(gaps, settings.covariates))
    learner = Learner(settings.model_copy(update={"regressor": "ridge"}), len(gaps), covariates.shape[1])
    design = np.hstack([features.astype(np.float64), covariates])
    return learner.out_of_fold(design, shuffled, donors, gaps["fold"].to_numpy())


def telomere_controls(
    gaps: pl.DataFrame,
    features: np.ndarray,
    telomeres: pl.DataFrame,
    settings: ClockSettings,
    min_donors: int = 100,
    covariates: Sequence[str] = COVARIATES,
) -> pl.DataFrame:
    """One tissue: the partial correlation of telomere length with the gap, and with shuffled clocks' gaps.

    A shuffled clock is some direction in the features, and may follow telomeres in earnest. So no single
    one is a control, and `p` is the share of many that follow them as closely as the true clock.
    """

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if rows["donor_id"].n_unique() < min_donors:
            return None
        # With the true age in the model, a prediction and its gap have the same partial correlation.
        predictions = shuffled_predictions(gaps, features, settings)[rows["slide"].to_numpy()]
        null = slopes(rows, "telomere_z", predictions, covariates)["r"].drop_nulls().to_numpy()
        true = associate(rows, "telomere_z", "gap_adj", covariates).drop_nulls("r")
        if not len(null):
            return None
        low, middle, high = np.quantile(null, [0.025, 0.5, 0.975])
        as_close = [(np.abs(null) >= abs(r)).sum() for r in true["r"]]
        return with_q(
            true.with_columns(
                p=(1 + np.array(as_close)) / (1 + len(null)),
                shuffled_r=middle,
                low_shuffled_r=low,
                high_shuffled_r=high,
                age_bio_r=slopes(rows, "telomere_z", "age_bio", ())["r"].item(),
                n_shuffles=len(null),
            )
        )

    return each_tissue(with_telomeres(gaps.with_row_index("slide"), telomeres), TELOMERE_CONTROL_SCHEMA, test)
