import numpy as np
import polars as pl

from histo_assets.quality.tissue_identity import suspected_organs
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.features import read_features
from histo_assets.tables.metadata import read_metadata


def cohort(separation):
    rng = np.random.default_rng(0)
    kinds = np.tile([0, 1, 2, 3], 60)
    tissues = np.array(["Lung", "Liver", "Skin - Leg", "Skin - Arm"])[kinds]
    values = separation * rng.normal(size=(4, 50))[kinds] + rng.normal(size=(240, 50))
    obs = pl.DataFrame({"slide_id": np.arange(240).astype(str), "tissue": tissues})
    obs = obs.with_columns(
        donor_id=(np.arange(240) // 4).astype(str), organ=pl.col("tissue").str.extract(r"\w+", 0)
    )
    return SlideFeatures(obs, values, list(map(str, range(50))))


def test_planted_swaps_between_organs_are_found_and_nothing_else():
    features = cohort(separation=1)
    features.values[[0, 1, 2, 3]] = features.values[[1, 0, 3, 2]]
    assert suspected_organs(features).rows() == [("0", "Liver"), ("1", "Lung")]


def test_nothing_is_flagged_when_features_do_not_tell_organs_apart():
    assert suspected_organs(cohort(separation=0)).is_empty()


def test_real_nuclear_features_flag_under_one_percent(shared_data):
    features = read_features(shared_data / "features" / "hisnuc_nuclear_features.csv")
    obs = features.obs.join(
        read_metadata(shared_data / "gtex" / "GTEx Portal.csv"), on="slide_id", maintain_order="left"
    )
    obs = obs.with_columns(organ=pl.col("tissue").str.split(" - ").list.first())
    flagged = suspected_organs(SlideFeatures(obs, features.values, features.names))
    assert 0 < len(flagged) < 100
