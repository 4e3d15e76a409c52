import pytest

from histo_assets.recipe import EncoderCard, Recipe, Tiling
from histo_assets.steps.creation import create_study
from histo_assets.steps.graph import open_workspace
from histo_assets.steps.report.methods import methods_section
from histo_assets.store.features import SlideFeatures, write_h5ad
from histo_assets_tests.clocks.made_up import made_up
from histo_assets_tests.support import build_all


@pytest.mark.parametrize(
    ("pooling", "words"),
    [("model", "averaged over tiles"), ("model, then titan", "pooled by the slide encoder")],
)
def test_imported_features_are_described_by_the_recipe_that_they_carry(tmp_path, pooling, words):
    made = made_up(n=30)
    card = EncoderCard(
        name="own",
        weights_hash="abcdef",
        n_features=8,
        input_px=224,
        mean=(0,) * 3,
        std=(1,) * 3,
        pooling=pooling,
    )
    recipe = Recipe(encoder=card, tiling=Tiling(widths=(224,)))
    features = SlideFeatures(made.obs.select("slide_id"), made.values, recipe.feature_names, recipe)
    write_h5ad(features, tmp_path / "features.h5ad")
    made.obs.write_csv(tmp_path / "metadata.csv")
    create_study(study := tmp_path / "study", tmp_path / "metadata.csv", None, tmp_path / "features.h5ad")
    build_all(study, "clock")

    text = methods_section(open_workspace(study)).blocks[0].text[0]
    assert "embedded by own (weights abcdef)" in text
    assert f"The embeddings were {words}, giving 8 features" in text
