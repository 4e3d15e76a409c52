"""Find slides whose features look like another organ's. Ages play no part in it."""

import numpy as np
import polars as pl

from histo_assets.stats.folds import slide_folds, splits
from histo_assets.store.features import SlideFeatures

_MAX_COMPONENTS = 64
_NEIGHBOURS = 15
_MIN_RECOGNISED = 2 / 3
"""Where features place fewer of an organ's slides with their own, one misplaced slide means nothing."""
_MIN_SLIDES = 10
"""An organ with fewer cannot be told from the rest, so its slides are not judged."""


def suspected_organs(features: SlideFeatures) -> pl.DataFrame:
    """`slide_id` and `looks_like`, for slides whose neighbours from other donors agree on another organ.

    `obs` needs `donor_id`, `tissue` and `organ`. Neighbours are found along the discriminant axes of the
    tissues, which are learnt without the slide's own donor.
    """
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import scale

    rows = features.obs.filter(pl.len().over("organ") >= _MIN_SLIDES)
    looks_like = np.full(len(rows), None, object)
    is_recognised = np.zeros(len(rows), bool)
    if rows["organ"].n_unique() > 1:
        values = scale(features.take(rows["slide_id"].to_list()).values.astype(np.float64))
        n_components = min(_MAX_COMPONENTS, values.shape[1], len(rows) // 5)
        components = PCA(n_components, random_state=0).fit_transform(values)
        organs, tissues = rows["organ"].to_numpy(), rows["tissue"].to_numpy()
        for train, test in splits(slide_folds(rows, n_folds=5, seed=0)):
            if len(set(organs[train])) < 2 or train.sum() <= max(_NEIGHBOURS, len(set(tissues))):
                continue
            axes = LinearDiscriminantAnalysis().fit(components[train], tissues[train]).transform(components)
            nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(axes[train]).kneighbors(axes[test])[1]
            votes = organs[train][nearest]
            is_recognised[test] = (votes == organs[test, None]).mean(axis=1) > 0.5
            is_unanimous = (votes == votes[:, :1]).all(axis=1) & np.isin(organs[test], organs[train])
            looks_like[test] = np.where(is_unanimous & (votes[:, 0] != organs[test]), votes[:, 0], None)
    judged = rows.with_columns(
        looks_like=pl.Series(looks_like.tolist(), dtype=pl.String), known=is_recognised
    )
    is_distinct = pl.col("known").mean().over("organ") >= _MIN_RECOGNISED
    return judged.filter(is_distinct).select("slide_id", "looks_like").drop_nulls()
