"""Does one tissue's clock read age in another?"""

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.fitting import Learner
from histo_assets.clocks.settings import ClockSettings
from histo_assets.stats.folds import group_numbers, slide_folds, splits
from histo_assets.store.features import SlideFeatures

TRANSFER_SCHEMA = pl.Schema(
    {"source": pl.String, "target": pl.String, "n_slides": pl.Int64}
    | dict.fromkeys(("pearson_r", "mae_years", "bias_years"), pl.Float64)
    | {"age_kind": pl.String}
)


def held_out_predictions(
    features: SlideFeatures, source: pl.DataFrame, targets: pl.DataFrame, settings: ClockSettings
) -> np.ndarray:
    """Each target slide's age, from the image alone, by the source's model that never saw its donor."""
    ours, theirs = (features.take(rows["slide_id"].to_list()).values for rows in (source, targets))
    own_folds, their_folds = (slide_folds(rows, settings.folds, settings.seed) for rows in (source, targets))
    donors, age = group_numbers(source), source["age"].to_numpy()
    learner, predicted = (
        Learner(settings.for_tissue(source["tissue"][0]), len(source)),
        np.empty(len(targets)),
    )
    for _, test in splits(their_folds):
        train = own_folds != their_folds[test][0]
        model = learner.fit(ours[train].astype(np.float64), age[train, None], donors[train])
        predicted[test] = model.predict(theirs[test])[:, 0]
    return predicted


def transfer_matrix(
    features: SlideFeatures, tissues: dict[str, pl.DataFrame], settings: ClockSettings
) -> pl.DataFrame:
    """A row for each source and target. Nothing about a target's ages enters its predictions."""
    tables, gap = [TRANSFER_SCHEMA.to_frame()], pl.col("predicted") - pl.col("age")
    for name, source in tissues.items():
        targets = pl.concat(tissues.values())
        scored = targets.with_columns(predicted=held_out_predictions(features, source, targets, settings))
        table = scored.group_by(target="tissue", maintain_order=True).agg(
            n_slides=pl.len().cast(pl.Int64),
            pearson_r=pl.corr("predicted", "age"),
            mae_years=gap.abs().mean(),
            bias_years=gap.mean(),
        )
        labelled = table.with_columns(source=pl.lit(name), age_kind=pl.lit(age_kind_of(targets)))
        tables.append(labelled.select(*TRANSFER_SCHEMA))
    return pl.concat(tables)
