import json

import numpy as np
import polars as pl
import pytest
from shapely.geometry import shape

from histo_assets.api.scoring import score_inputs
from histo_assets.clocks.clock import load_clock
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.errors import HistoError
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.store.features import read_h5ad
from histo_assets_tests.support import histo

pytestmark = pytest.mark.slow


@pytest.fixture
def clock_file(lung_study):
    return lung_study / "results" / "clocks" / "lung.clock"


def test_a_slide_scores_alike_alone_and_in_a_batch(clock_file, slides):
    clock = load_clock(clock_file)
    assert score_inputs(slides[2:3], clock).equals(score_inputs(slides[:4], clock)[2])


def test_tile_ages_average_to_the_slides_age_and_a_tolerance_saves_tiles(clock_file, tmp_path):
    clock, path = load_clock(clock_file), tmp_path / "large.svs"
    write_picture_as_svs(path, paint_slide(TISSUES["Lung"], 50, 4000, np.random.default_rng(0)), MPP)
    full = score_inputs([path], clock, maps=tmp_path).row(0, named=True)
    tiles = json.loads((tmp_path / "large.ages.geojson").read_text())["features"]
    ages = [tile["properties"]["measurements"]["age_years"] for tile in tiles]
    assert len(ages) == full["n_tiles"]
    assert np.mean(ages) == pytest.approx(full["predicted_age"], abs=0.01)
    assert np.std(ages) == pytest.approx(full["tile_age_sd_years"], abs=0.01)
    assert {shape(tile["geometry"]).area for tile in tiles} == {224**2}
    assert (tmp_path / "large.ages.png").read_bytes().startswith(b"\x89PNG")

    sampled = score_inputs([path], clock, tolerance=3).row(0, named=True)
    assert sampled["n_tiles"] < sampled["n_tiles_on_slide"] == full["n_tiles"]
    assert 0 < sampled["sampling_error_years"] <= sampled["tolerance_years"] == 3
    assert sampled["predicted_age"] == pytest.approx(full["predicted_age"], abs=3)
    lower, upper = clock.card.interval(np.array([sampled["predicted_age"]]))
    assert sampled["lower"] <= lower.item() < upper.item() <= sampled["upper"]


def test_another_recipe_is_refused_by_name_and_a_cap_is_recorded(clock_file, slides, tmp_path):
    out = tmp_path / "f.h5ad"
    histo("embed", slides[0], "--out", out, "--encoder", "resnet18", "--widths", 448, "--max-tiles", 2)
    assert read_h5ad(out).obs.select("n_tiles", "max_tiles", "sampling_seed").row(0) == (2, 2, 0)
    assert load_clock(clock_file).card.max_tiles == 8
    result = histo("score", out, "--clock", clock_file, "--out", tmp_path / "s.csv", check=False)
    assert result.returncode
    assert "widths: (448,), not (224,)" in result.stderr


@pytest.mark.parametrize(
    ("name", "tolerance", "message"),
    [("a.svs", 0, "above zero"), ("a.svs", float("nan"), "above zero"), ("f.csv", 1, "need slides")],
)
def test_a_tolerance_that_cannot_apply_is_refused(clock_file, tmp_path, name, tolerance, message):
    with pytest.raises(HistoError, match=message):
        score_inputs([tmp_path / name], load_clock(clock_file), tolerance=tolerance)


def test_the_command_reports_agreement_and_keeps_going_past_a_bad_slide(clock_file, lung_study, tmp_path):
    (tmp_path / "bad.svs").write_text("not a slide")
    inputs, out = lung_study / "inputs", tmp_path / "s.csv"
    options = ["--metadata", inputs / "metadata.csv", "--report", tmp_path, "--recalibrate", "--out", out]
    result = histo(
        "score", inputs / "slides", tmp_path / "bad.svs", "--clock", clock_file, *options, check=False
    )
    assert result.returncode == 1
    assert "Against 16 known ages" in result.stdout
    scores = pl.read_csv(out)
    assert (len(scores), scores["recalibrated_age"].count(), scores["recalibration"].count()) == (17, 16, 16)
    assert pl.read_csv(tmp_path / "agreement.csv")["bias_years"][0] == pytest.approx(scores["gap"].mean())
    assert (tmp_path / "agreement.svg").exists()
