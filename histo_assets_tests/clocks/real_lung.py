"""Real lung embeddings, one slide a donor, with ages drawn within each donor's bracket."""

import numpy as np
import polars as pl

from histo_assets.tables.features import read_features
from histo_assets.tables.metadata import read_metadata


def real_lung(shared_data):
    features = read_features(shared_data / "features" / "hipt_lung.parquet")
    rows = read_metadata(shared_data / "gtex" / "GTEx Portal.csv")
    rows = rows.filter(pl.col("slide_id").is_in(features.slide_ids)).unique("donor_id", maintain_order=True)
    age = rows["age"] - 4.5 + np.random.default_rng(3).integers(0, 10, len(rows))
    return features.take(rows["slide_id"].to_list()), rows.select("slide_id", "donor_id", "tissue", age=age)


def frame(features, values=None):
    table = pl.DataFrame(features.values if values is None else values, features.names, orient="row")
    return table.with_columns(features.obs["slide_id"])
