import subprocess
import sys

import anndata
import numpy as np
import polars as pl
import pytest

import histo_assets as ha
from histo_assets.clocks.clock import load_clock
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.tables.features import read_features
from histo_assets.tables.metadata import FOR_FITTING, read_metadata
from histo_assets_tests.slides.builders import pink
from histo_assets_tests.support import histo

pytestmark = pytest.mark.slow


@pytest.fixture
def slides(tmp_path):
    (folder := tmp_path / "slides").mkdir()
    write_picture_as_svs(folder / "bon [é], 1.svs", pink(900, 700), 0.5)
    write_picture_as_svs(folder / "unsized.svs", pink(900, 700), None)
    (folder / "text.svs").write_text("not a slide at all")
    return folder


def test_help_loads_nothing_heavy():
    script = "import sys, histo_assets.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "polars", "dagster", "torch", "pydantic"} & set(loaded)
    assert "embed" in histo("--help").stdout


def test_tile_writes_the_good_slides_and_names_the_bad(slides, tmp_path):
    result = histo("tile", slides, "--out", tmp_path / "out", check=False)
    assert result.returncode == 1
    assert "unsized: bad_pixel_size" in result.stderr
    assert "text: unsupported" in result.stderr
    assert (tmp_path / "out" / "bon [é], 1.overlay.png").exists()
    tiles = pl.read_parquet(tmp_path / "out" / "bon [é], 1.tiles.parquet", glob=False)
    assert tiles.rows() == [(224 * x, 224 * y, 224) for y in range(3) for x in range(4)]

    histo("tile", slides / "unsized.svs", "--out", tmp_path / "out", "--mpp", 0.25)
    assert pl.read_parquet(tmp_path / "out" / "unsized.tiles.parquet")["width"].unique().to_list() == [448]


def test_embed_writes_the_good_slides_and_names_the_bad(slides, tmp_path):
    out = tmp_path / "features.h5ad"
    result = histo("embed", slides, "--out", out, "--encoder", "resnet18", "--widths", "224,448", check=False)
    assert (result.returncode, result.stderr.count("Failed")) == (1, 2)
    features = anndata.read_h5ad(out)
    assert features.shape == (1, 1024)
    assert features.obs["n_tiles"].to_dict() == {"bon [é], 1": 12}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--out", "f.h5ad", "--widths", "abc"], "widths"),
        (["--out", "f.h5ad", "--encoder", "resnet_18"], "resnet18"),
        (["--out", "x.csv"], ".h5ad"),
    ],
)
def test_a_bad_option_is_named(slides, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    result = histo("embed", slides, *options, check=False)
    assert result.returncode == 1
    assert words in result.stderr


def test_real_lung_embeddings_give_an_accurate_and_stable_clock(shared_data, tmp_path):
    features, table = shared_data / "features" / "hipt_lung.parquet", shared_data / "gtex" / "GTEx Portal.csv"
    assert "midpoints" in histo("fit", features, "--metadata", table, "--out", tmp_path).stdout
    metrics = pl.read_csv(tmp_path / "metrics.csv").row(0, named=True)
    assert (metrics["tissue"], metrics["n_slides"], metrics["age_kind"]) == ("Lung", 825, "bracket_midpoint")
    assert metrics["mae_years"] <= 6.75
    assert metrics["drift_years"] <= 1
    gaps = pl.read_csv(tmp_path / "age_gaps.csv")
    assert gaps["gap"].abs().mean() == pytest.approx(metrics["mae_years"])
    assert set(gaps["age_kind"]) == {"bracket_midpoint"}

    clock = tmp_path / "clocks" / "lung.clock"
    assert load_clock(clock).card.recipe is None
    histo("score", features, "--clock", clock, "--metadata", table, "--out", tmp_path / "scores.csv")
    scores = pl.read_csv(tmp_path / "scores.csv").join(gaps, on="slide_id")
    assert np.corrcoef(scores["predicted_age"], scores["predicted_age_right"])[0, 1] > 0.95
    slide = shared_data / "slides" / "CMU-1-Small-Region.svs"
    refusal = histo("score", slide, "--clock", clock, "--out", tmp_path / "no.csv", check=False)
    assert "cannot score slides" in refusal.stderr


def test_among_real_embeddings_a_strong_feature_passes_and_a_stray_age_is_refused(shared_data):
    features = read_features(shared_data / "features" / "hipt_lung.parquet")
    table = pl.DataFrame(features.values, schema=features.names).with_columns(features.obs["slide_id"])
    rows = read_metadata(shared_data / "gtex" / "GTEx Portal.csv").select(FOR_FITTING)
    rows = table.select("slide_id").join(rows, on="slide_id", maintain_order="left")
    clock = (plain := ha.fit(table, rows, permutations=0)).clocks["Lung"]
    assert not any("near-equal" in note for note in plain.notes)
    noise = np.random.default_rng(0).normal(size=len(rows))
    # The best that these embeddings give, and a marker as good as a methylation clock.
    for strong in (ha.score(table, clock)["predicted_age"], rows["age"] + 4.5 * noise):
        assert ha.fit(table.with_columns(y=strong), rows, permutations=0).metrics["mae_years"][0] < 6.56
    with pytest.raises(ha.HistoError, match="'y' is the age itself, or nearly"):
        ha.fit(table.with_columns(y=52 * (rows["age"] + 2.9 * noise)), rows, permutations=0)
