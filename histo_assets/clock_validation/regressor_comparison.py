"""Which regressor suits a tissue? All see the same slides and donor folds, and no external cohort."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.fitting import Learner
from histo_assets.clocks.settings import ClockSettings, Regressor
from histo_assets.stats import metrics
from histo_assets.stats.folds import group_numbers, slide_folds
from histo_assets.store.features import SlideFeatures

_FIGURES = ("mae_years", "mae_years_low", "mae_years_high", "r2", "pearson_r")
REGRESSORS_SCHEMA = pl.Schema(
    {"tissue": pl.String, "regressor": pl.String, "n_slides": pl.Int64}
    | dict.fromkeys((*_FIGURES, "bias_years", "baseline_mae_years"), pl.Float64)
    | {"age_kind": pl.String}
)


def compare_regressors(
    features: SlideFeatures, rows: pl.DataFrame, settings: ClockSettings, regressors: Sequence[Regressor]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One tissue's accuracy by regressor, and the held-out predictions, a column for each."""
    image = features.take(rows["slide_id"].to_list()).values.astype(np.float64)
    age, donors = rows["age"].to_numpy(), group_numbers(rows)
    folds = slide_folds(rows, settings.folds, settings.seed)
    shared = {
        "tissue": rows["tissue"][0],
        "n_slides": len(rows),
        "baseline_mae_years": metrics.baseline_mae(age, folds),
        "age_kind": age_kind_of(rows),
    }
    table, predictions = [], {}
    for regressor in dict.fromkeys(regressors):
        learner = Learner(settings.model_copy(update={"regressor": regressor}), len(rows))
        predictions[str(regressor)] = predicted = learner.out_of_fold(image, age[:, None], donors, folds)[
            :, 0
        ]
        accuracy = metrics.accuracy(age, predicted, donors, settings.seed)
        table.append(shared | accuracy | {"regressor": regressor, "bias_years": (predicted - age).mean()})
    return pl.DataFrame(table, schema=REGRESSORS_SCHEMA), pl.DataFrame(predictions)
