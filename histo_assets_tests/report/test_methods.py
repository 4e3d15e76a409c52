from dataclasses import replace

import pytest

from histo_assets.clocks.steps.methods import clock_methods
from histo_assets.store.features import write_h5ad
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.clocks.made_up import made_up, with_recipe
from histo_assets_tests.support import build_all

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("pooling", "words"),
    [("model", "averaged over tiles"), ("model, then titan", "pooled by the slide encoder")],
)
def test_imported_features_are_described_by_the_recipe_that_they_carry(tmp_path, pooling, words):
    made = with_recipe(made_up(n=30), pooling)
    write_h5ad(replace(made, obs=made.obs.select("slide_id")), tmp_path / "features.h5ad")
    made.obs.write_csv(tmp_path / "metadata.csv")
    create_study(study := tmp_path / "study", tmp_path / "metadata.csv", None, [tmp_path / "features.h5ad"])
    build_all(study, "clock")

    text = " ".join(clock_methods(open_workspace(study)))
    assert "embedded by own (weights abcdef)" in text
    assert f"The embeddings were {words}, giving 8 features" in text
