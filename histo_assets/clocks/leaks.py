"""Two accidents that inflate a clock's accuracy: one slide under two donors, and age among the features."""

import numpy as np
import polars as pl

from histo_assets.clocks.near_equal import joined_donors, near_equal_sets
from histo_assets.errors import HistoError, first_few
from histo_assets.stats.design import Design
from histo_assets.stats.folds import DONOR_GROUP
from histo_assets.store.features import SlideFeatures

_IS_AGE = 0.9999
_NEARLY_AGE = 0.96
"""Exact ages correlate at 0.97 with the midpoints of their ten-year brackets."""
_STRONG = 0.7
_LEAST_SHARE_STRONG = 0.1
"""Tissue that shows its age so plainly shows it in many features. A stray column stands alone."""
_LEAST_Z = 7
"""Among few donors, one of thousands of features may follow age by chance."""
_MIN_DONORS = 10


def without_leaks(features: SlideFeatures, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The rows, with donors who share a slide in one group, and a note on those. Raises on an age column."""
    if rows.is_empty():
        return rows, []
    # Features that our own encoder made from pixels can have no stray column.
    may_be_stray = not features.recipe or features.names != features.recipe.feature_names
    for of_tissue in rows.partition_by("tissue"):
        if of_tissue["donor_id"].n_unique() >= _MIN_DONORS and of_tissue["age"].n_unique() > 1:
            _refuse_age_columns(features, of_tissue, may_be_stray=may_be_stray)
    return _with_groups(features, rows)


def _with_groups(features: SlideFeatures, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    ordered = rows.sort("slide_id")
    sets = near_equal_sets(Design.of_slides(features, ordered), ordered["tissue"].rank("dense").to_numpy())
    shared = ordered.with_columns(near_equal=sets).filter(
        pl.col("donor_id").n_unique().over("near_equal") > 1
    )
    if shared.is_empty():
        return rows, []
    names, donors = np.unique(ordered["donor_id"].to_numpy(), return_inverse=True)
    groups = dict(zip(ordered["donor_id"], names[joined_donors(donors, sets)], strict=True))
    listed = [" = ".join(copies["slide_id"][:3]) for copies in shared.partition_by("near_equal")]
    note = (
        f"Equal or near-equal slides under different donors: {len(shared):,} ({first_few(listed)}). "
        "Such donors share a fold. If these are copies, remove them."
    )
    return rows.with_columns(pl.col("donor_id").replace_strict(groups).alias(DONOR_GROUP)), [note]


def _refuse_age_columns(features: SlideFeatures, rows: pl.DataFrame, *, may_be_stray: bool) -> None:
    image, age = Design.of_slides(features, rows), rows["age"].to_numpy()
    r = _correlations(image, age)
    # By rank too, for an age that was logged or squared.
    for column in np.flatnonzero(r > _STRONG):
        ranks = np.array([pl.Series(values).rank() for values in (image.stored[image.rows, column], age)])
        r[column] = max(r[column], min(abs(np.corrcoef(ranks)[0, 1]), _IS_AGE))
    is_near = r > max(_NEARLY_AGE, np.tanh(_LEAST_Z / np.sqrt(rows["donor_id"].n_unique() - 3)))
    others = np.delete(r, r.argmax())
    stands_alone = not len(others) or (others > _STRONG).mean() < _LEAST_SHARE_STRONG
    if (is_age := (r > _IS_AGE) | (is_near & (may_be_stray and stands_alone))).any():
        names = [repr(features.names[column]) for column in np.flatnonzero(is_age)]
        raise HistoError(
            f"The feature {first_few(names)} is the age itself, or nearly: in {rows['tissue'][0]}, its "
            f"correlation with age is {r[is_age].max():.3f}. Remove that column."
        )


def _correlations(image: Design, age: np.ndarray) -> np.ndarray:
    """Without their signs."""
    (mean, sd), centred = image.mean_and_sd(), age - age.mean()
    products = [
        centred[span] @ (block - mean) for span, block in zip(image.spans(), image.blocks(), strict=True)
    ]
    varies = sd > 1e-12 * np.abs(mean)
    covariance = np.abs(np.sum(products, axis=0)) / len(age)
    return np.divide(covariance, sd * age.std(), out=np.zeros(len(sd)), where=varies)
