"""Every test that draws a map is here, so that only one worker compiles UMAP."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

from histo_assets.analyses.across_tissues.gaps import outlying_donors
from histo_assets.analyses.slide_map.maps import component_correlations, map_slides, neighbour_graph
from histo_assets.demo.study import add_settings
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.analyses.people import assert_calibrated, gaps_table
from histo_assets_tests.support import build_all, feature_study


def nearest(points, k=1):
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)


def test_maps_agree_with_scikit_learn_and_group_only_what_is_alike():
    rng = np.random.default_rng(0)
    # Past the size at which scanpy would change its search.
    many = rng.normal(size=(8200, 4)) * [4, 3, 2, 1]
    graph = neighbour_graph(many)
    np.testing.assert_allclose(np.abs(graph.obsm["X_pca"]), np.abs(PCA().fit_transform(many)), atol=0.01)
    is_found = graph.obsp["distances"][np.arange(8200).repeat(14), nearest(many, 14).ravel()] > 0
    assert is_found.mean() > 0.999

    organ, unrelated = rng.integers(0, 4, (2, 300))
    features = 2 * rng.normal(size=(4, 20))[organ] + rng.normal(size=(300, 20))
    places = map_slides(features * np.logspace(-3, 3, 20)).obsm["X_umap"]
    assert trustworthiness(stats.zscore(features), places, n_neighbors=15) > 0.9
    assert (organ[nearest(places)[:, 0]] == organ).all()
    assert (unrelated[nearest(places)[:, 0]] == unrelated).mean() == pytest.approx(0.25, abs=0.1)

    gaps = pl.concat(
        gaps_table(900, rng, f"t{at}").with_columns(pl.col("gap_adj") + 60 * (np.arange(900) // 20 == at))
        for at in range(3)
    )
    outliers = outlying_donors(gaps, umap=True)
    dominant = outliers["dominant_tissue"].to_numpy()
    assert len(outliers) == 60
    assert (dominant[nearest(outliers["umap_1", "umap_2"].to_numpy())[:, 0]] == dominant).all()


def test_umap_keeps_like_slides_together(tmp_path):
    folder = feature_study(tmp_path / "study").folder
    add_settings(folder, {"analysis": {"umap": True, "min_slides": 50, "outlier_sd": 1.5}})
    build_all(folder, "slide_map,outlying_donors")
    workspace = open_workspace(folder)
    slides = workspace.read_table("slide_map").join(workspace.read_table("slides"), on="slide_id")
    places, age = slides["umap_1", "umap_2"].to_numpy(), slides["age"].to_numpy()
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert np.corrcoef(age, age[nearest])[0, 1] > 0.7
    assert workspace.read_table("outlying_donors")["umap_1"].count() >= 5


def test_components_follow_only_the_planted_variable_and_agree_with_scipy():
    rng = np.random.default_rng(1)
    slides, scores = gaps_table(400, rng), rng.normal(size=(400, 300))
    scores[:, 0] += stats.zscore(slides["age"].to_numpy())
    table = component_correlations(slides, scores).filter(variable="age")
    assert table["r"][0] == pytest.approx(0.5**0.5, abs=0.06)
    assert table["r", "p"].row(1) == pytest.approx(tuple(stats.pearsonr(slides["age"], scores[:, 1])))
    assert_calibrated(table["p"][1:])
