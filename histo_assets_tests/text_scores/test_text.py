import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import torch
from transformers import CLIPImageProcessorPil

from histo_assets.demo.study import add_settings
from histo_assets.encoders.catalogue import BUILT_IN
from histo_assets.errors import HistoError
from histo_assets.recipe import Tiling
from histo_assets.slides.mask import read_geojson
from histo_assets.slides.opening import open_slide
from histo_assets.slides.stream import stream_tiles
from histo_assets.slides.tiles import place_tiles
from histo_assets.studies.registry import open_workspace
from histo_assets.text_scores import effects as text_terms
from histo_assets.text_scores.embedding import term_directions
from histo_assets.text_scores.terms import DEFAULT_TERMS, read_terms
from histo_assets_tests.encoders import seeded
from histo_assets_tests.encoders.stand_ins.tokens import letter_tokenizer
from histo_assets_tests.support import build_all

pytestmark = pytest.mark.slow

TERMS = read_terms(DEFAULT_TERMS)
NARROW = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}


def test_the_default_list_is_histology_then_pathology():
    assert (len(TERMS), TERMS.index("fibrosis")) == (150, 74)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.txt", "\ufefffibrosis \r\n\r\nfat,  brown\r\nfibrosis".encode()),
        ("terms.txt", "fibrosis\nfat, brown\n".encode("utf-16")),
        ("terms.csv", b'Term,kind\nfibrosis,a\n"fat, brown",b\n'),
    ],
)
def test_terms_as_users_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_terms(tmp_path / name) == ["fibrosis", "fat, brown"]


def test_an_empty_list_is_refused(tmp_path):
    (tmp_path / "terms.txt").write_text("\n \n")
    with pytest.raises(HistoError, match="has 0 terms"):
        read_terms(tmp_path / "terms.txt")


def test_conch_gets_its_full_context_and_no_term_is_cut_short(hub, stand_ins):
    spec = BUILT_IN["conch"]
    seeded.save_seeded(spec, hub(spec.source))
    directions = term_directions(spec, ["fibrosis", "fat"])
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1)
    with pytest.raises(HistoError, match="longer than the 127 tokens"):
        term_directions(spec, ["fat " * 50])


def test_scores_equal_transformers_own_similarities(small_study, own_cache):
    models = {}
    for seed, name in enumerate(("one", "two")):
        models[name] = seeded.save_clip(small_study / name, seed, **NARROW)
        (small_study / name / "encoder.toml").write_text('base = "plip"\nfolder = "."')
    add_settings(
        small_study, {"embedding": {"precision": "fp32"}, "models": {"text": {"models": list(models)}}}
    )
    build_all(small_study, "text")

    workspace, key, tiling = open_workspace(small_study), "DEMO-001-0126", Tiling(widths=(512,))
    with open_slide(workspace.inputs.slide_files[key].path) as slide:
        tiles = place_tiles(slide, read_geojson(workspace.files("slide_mask", ".geojson")[key]), tiling)
        views = [
            view for batch in stream_tiles(slide, tiles, tiling, [224]) for view in batch.views[224][:, 0]
        ]
    inputs = CLIPImageProcessorPil()(views, return_tensors="pt")
    inputs.update(letter_tokenizer()(TERMS, padding=True, return_tensors="pt"))
    for name, model in models.items():
        with torch.no_grad():
            expected = (model(**inputs).logits_per_image / model.logit_scale.exp()).mean(dim=0)
        ours = workspace.read_table("text_scores").filter(model=name, slide_id=key)
        assert ours["term"].to_list() == TERMS
        np.testing.assert_allclose(ours["score"], expected, atol=1e-5)
    assert len(workspace.read_table("text_effects")) == 3 * 2 * 2 * 150
    assert len(workspace.read_table("text_age_agreement")) == 3

    (small_study / "terms.txt").write_text("fibrosis\nfat\n")
    add_settings(small_study, {"models": {"text": {"terms": "terms.txt"}}})
    rebuilt = {name for name, _ in build_all(small_study, "text_scores,text_agreement_causes")}
    assert rebuilt == {"text_terms", "text_scores", "text_agreement", "text_agreement_causes"}
    assert (
        open_workspace(small_study).state(open_workspace(small_study).steps["text_effects"], "lung")
        == "stale"
    )


def people(rng, n=300):
    return pl.DataFrame(
        {
            "donor_id": np.arange(n).astype(str),
            "age": rng.uniform(20, 70, n),
            "gap_adj": rng.normal(0, 5, n),
            "sex": rng.choice(["male", "female"], n),
        }
    )


def test_planted_terms_are_recovered_as_statsmodels_finds_them():
    rng = np.random.default_rng(0)
    rows = people(rng)
    scores = rng.normal(0.2, 0.01, (len(rows), 150))
    scores[:, TERMS.index("fibrosis")] += 0.0003 * rows["age"].to_numpy()
    scores[:, TERMS.index("atrophy")] -= 0.001 * rows["gap_adj"].to_numpy()

    effects = text_terms.term_effects(rows, scores, TERMS)

    assert effects.filter(pl.col("q") < 0.01).select("term", "predictor").rows() == [
        ("fibrosis", "age"),
        ("atrophy", "gap_adj"),
    ]
    assert 0.02 < (effects["p"] < 0.05).mean() < 0.09
    assert effects.filter(predictor="gap_adj").sort("joint_ridge_years_per_sd")["term"][0] == "atrophy"
    own = scores[:, TERMS.index("fibrosis")]
    design = np.column_stack([rows["age"] / 10, rows["gap_adj"], rows["sex"] == "male", np.ones(len(rows))])
    reference = sm.OLS(own / own.std(ddof=1), design).fit()
    ours = effects.filter(term="fibrosis", predictor="age").row(0, named=True)
    assert ours["effect_sd_per_decade"] == pytest.approx(reference.params[0])
    assert ours["p"] == pytest.approx(reference.pvalues[0], rel=1e-6, abs=0)
    assert ours["low_sd_per_decade"] < 0.003 / own.std() < ours["high_sd_per_decade"]


def test_a_planted_cause_of_agreement_is_found():
    rng = np.random.default_rng(1)
    shares = np.array([0.2 + 0.25 * len(term.split()) - 0.25 for term in TERMS])
    first = rng.normal(size=(400, 150))
    second = shares * first + np.sqrt(1 - shares**2) * rng.normal(size=first.shape)

    agreement = text_terms.term_agreement(first, second, TERMS)
    causes = text_terms.agreement_causes(agreement)

    assert agreement["r"][0] == pytest.approx(np.corrcoef(first[:, 0], second[:, 0])[0, 1])
    assert set(causes.filter(pl.col("effect").is_null())["property"]) >= {"n_spaces", "n_digits"}
    kept = causes.drop_nulls("effect")
    design = agreement.select(kept["property"].to_list()).to_numpy()
    reference = sm.OLS(agreement["r"].to_numpy(), sm.add_constant(design / design.std(axis=0, ddof=1))).fit()
    np.testing.assert_allclose(kept["effect"], reference.params[1:], atol=1e-9)
    assert kept.sort("p")["property"][0] == "n_words"


def test_models_agree_on_age_only_if_they_share_its_terms():
    rng = np.random.default_rng(2)
    age = rng.uniform(20, 70, 200)
    trend = np.outer(age, rng.normal(0, 0.05, 150))
    first, second, unrelated = rng.normal(size=(3, 200, 150))
    assert text_terms.age_agreement(age, first + trend, second + trend) > 0.9
    assert abs(text_terms.age_agreement(age, first + trend, unrelated)) < 0.25
