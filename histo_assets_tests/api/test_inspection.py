"""Every request goes to a server of the test's own, on the loopback interface."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest

import histo_assets as ha
from histo_assets.demo.study import add_settings
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.support import build_all, feature_study, histo_here


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    plan = feature_study(tmp_path_factory.mktemp("inspected") / "study", 30)
    ha.fit(plan.inputs / "features.parquet", plan.inputs / "metadata.csv", synthetic=True).write(plan.inputs)
    return plan


@pytest.fixture
def address(plan):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=plan.inputs))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_a_clocks_card_and_that_a_synthetic_one_says_so_when_it_scores(plan):
    path = plan.inputs / "clocks/lung.clock"
    card = json.loads(histo_here("inspect", path, "--json").stdout)
    row = pl.read_csv(plan.inputs / "metrics.csv").filter(tissue="Lung").row(0, named=True)
    assert all(
        card[name] == pytest.approx(row[name]) for name in ("verdict", "mae_years", "n_donors", "n_batches")
    )
    low, high = card["age_range_years"]
    assert (plan.slides["age"].is_between(low, high).all(), low % 5, high % 5) == (True, 0, 0)
    assert ["synthetic", "yes"] in map(str.split, histo_here("inspect", path).stdout.splitlines())
    with pytest.warns(UserWarning, match="synthetic data"):
        ha.score(plan.inputs / "features.parquet", path)


def test_features_and_a_slide_without_a_pixel_size(plan, tmp_path):
    features = ha.inspect(plan.inputs / "features.parquet")
    assert (features["kind"], features["n_slides"], features["n_features"]) == ("features", 90, 12)
    write_picture_as_svs(tmp_path / "a.svs", np.zeros((300, 500, 3), np.uint8), None)
    slide = ha.inspect(tmp_path / "a.svs")
    assert (slide["width_px"], slide["mpp"], slide["synthetic"]) == (500, None, True)


def test_a_clock_at_an_address_scores_as_its_file_does(plan, address, tmp_path):
    features, out = plan.inputs / "features.parquet", tmp_path / "scores.csv"
    with pytest.warns(UserWarning, match="synthetic"):
        histo_here("score", features, "--clock", f"{address}/clocks/lung.clock?token=secret", "--out", out)
    assert set(pl.read_csv(out, infer_schema=False)["clock_version"]) == {
        ha.load_clock(plan.inputs / "clocks/lung.clock").version
    }
    for name, message in (("absent.clock", "There is no clock"), ("metrics.csv", "is not a clock file")):
        with pytest.raises(ha.HistoError, match=message) as error:
            ha.load_clock(f"{address}/{name}?token=secret")
        assert "secret" not in str(error.value)


@pytest.mark.slow
def test_a_cohort_keeps_the_clock_that_it_fetched_and_no_token(plan, address):
    cohort = {
        "features": "inputs/features.parquet",
        "clocks": [f"{address}/clocks/lung.clock?token=secret"],
        "settle_seconds": 0,
    }
    add_settings(plan.folder, {"cohorts": {"new": cohort}})
    build_all(plan.folder, "cohorts/new/*")
    assert set(pl.read_csv(plan.folder / "cohorts/new/scores.csv")["clock"]) == {"lung.clock"}
    assert len(list(plan.folder.glob("published_clocks/*.clock"))) == 1


def test_a_clock_on_the_hub(plan, monkeypatch):
    asked = []

    def download(repository, name, revision):
        asked.append((repository, name, revision))
        return plan.inputs / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert ha.inspect("hf://lab/clocks@v2/clocks/lung.clock")["tissue"] == "Lung"
    assert asked == [("lab/clocks", "clocks/lung.clock", "v2")]
    with pytest.raises(ha.HistoError, match="OWNER/NAME/FILE"):
        ha.load_clock("hf://lung.clock")
