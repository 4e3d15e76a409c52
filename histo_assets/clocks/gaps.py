"""Age gaps. A positive gap is an older-looking tissue, everywhere."""

import numpy as np
import polars as pl

from histo_assets.clocks.age_trend import Shape, expected_predictions
from histo_assets.clocks.controls import IN_TRAINING
from histo_assets.stats.folds import splits

AGE_GAPS_SCHEMA = pl.Schema(
    dict.fromkeys(("slide_id", "donor_id", "tissue"), pl.String)
    | {"fold": pl.Int64, "age": pl.Float64, "age_kind": pl.String}
    | dict.fromkeys(("predicted_age", "gap", "gap_adj", "age_bio", "expected_age"), pl.Float64)
    | dict.fromkeys(("batch", "verdict"), pl.String)
    | {IN_TRAINING: pl.Boolean}
)


def age_gaps(predictions: pl.DataFrame, shape: Shape = "flexible") -> pl.DataFrame:
    """Add gaps to one tissue's out-of-fold predictions. Each fold's trend comes from the other folds.

    Any clock pulls its predictions towards the mean age, which makes the young look old.
    """
    age, predicted, folds = (predictions[name].to_numpy() for name in ("age", "predicted_age", "fold"))
    expected = np.empty_like(predicted)
    in_training = predictions.get_column(IN_TRAINING, default=pl.Series(np.ones(len(age), bool)))
    for other_folds, test in splits(folds):
        train = other_folds & in_training.to_numpy()
        expected[test] = expected_predictions(age[train], predicted[train], age[test], shape)
    adjusted = predicted - expected
    gaps = predictions.with_columns(
        gap=predicted - age,
        gap_adj=adjusted,
        age_bio=age + adjusted,
        expected_age=expected,
        in_training=in_training,
    )
    return gaps.match_to_schema(AGE_GAPS_SCHEMA, missing_columns="insert", extra_columns="ignore")
