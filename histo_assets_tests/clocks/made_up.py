"""Features with a planted age signal."""

import numpy as np
import polars as pl

from histo_assets.recipe import EncoderCard, Recipe, Tiling
from histo_assets.store.features import SlideFeatures


def made_up(n=100, tissue="Lung", seed=0, n_features=8, noise=6, direction_seed=0):
    rng = np.random.default_rng(seed)
    age = np.random.default_rng(n).uniform(20, 80, n)
    direction = np.random.default_rng(1000 + direction_seed).normal(size=n_features)
    values = np.outer(age - 50, direction) + rng.normal(0, noise, (n, n_features))
    rows = pl.DataFrame({"donor_id": [f"D{i:04}" for i in range(n)], "age": age}).with_columns(
        slide_id=pl.col("donor_id") + tissue, tissue=pl.lit(tissue), age_kind=pl.lit("exact")
    )
    return SlideFeatures(rows, values, [f"f{i}" for i in range(n_features)])


def with_recipe(features, pooling):
    """As if `histo embed` or a study had made them."""
    normalisation = {"mean": (0, 0, 0), "std": (1, 1, 1)}
    n = len(features.names)
    card = EncoderCard(
        name="own", weights_hash="abcdef", n_features=n, input_px=224, pooling=pooling, **normalisation
    )
    recipe = Recipe(encoder=card, tiling=Tiling(widths=(224,)))
    return SlideFeatures(features.obs, features.values, recipe.feature_names, recipe)


def stacked(*parts):
    return SlideFeatures(
        pl.concat(p.obs for p in parts), np.vstack([p.values for p in parts]), parts[0].names
    )
