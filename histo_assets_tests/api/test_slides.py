"""Slides to scores, without a file in between."""

import anndata
import pandas as pd
import pytest

import histo_assets as ha
from histo_assets_tests.stored.make import write_slides

SMALL = {"encoder": "resnet18", "widths": [224]}


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    return folder, write_slides(folder)


def test_a_clock_from_embedded_slides_scores_slides_and_their_features_alike(slides, tmp_path):
    folder, metadata = slides
    features = ha.embed(str(folder), **SMALL)
    clock = ha.fit(features, metadata, permutations=0).clocks["Lung"]
    from_slides = ha.score(pd.Series(sorted(folder.iterdir())[:2]), clock, metadata)
    assert from_slides["predicted_age"].equals(ha.score(features[:2], clock)["predicted_age"])
    features.write_h5ad(tmp_path / "f.h5ad")
    assert ha.fit(tmp_path / "f.h5ad", metadata, permutations=0).clocks["Lung"].version == clock.version
    with pytest.raises(ha.HistoError, match="do not say how they were made"):
        ha.score(features.to_df(), clock)


def test_a_bad_slide_is_named_and_the_rest_are_kept(slides, tmp_path):
    good, bad = min(slides[0].iterdir()), tmp_path / "bad.svs"
    bad.write_text("not a slide at all")
    with pytest.warns(ha.SlideWarning, match="bad: unsupported"):
        ha.embed(iter([good, bad]), **SMALL).write_h5ad(tmp_path / "f.h5ad")
    features = anndata.read_h5ad(tmp_path / "f.h5ad")
    assert list(features.obs_names) == [good.stem]
    assert features.uns["failures"][["slide_id", "status"]].to_numpy().tolist() == [["bad", "unsupported"]]
    with pytest.raises(ha.HistoError, match="bad: unsupported"):
        ha.embed(bad, **SMALL)
    tiled = ha.tile([good, bad], tmp_path).select("status", "n_tiles")
    assert tiled.rows() == [("ok", features.obs["n_tiles"].item()), ("unsupported", None)]
