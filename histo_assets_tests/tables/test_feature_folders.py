import json
import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

import histo_assets as ha
from histo_assets.tables.features import read_features
from histo_assets.tables.tile_files import open_tile_file
from histo_assets_tests.support import histo_here
from histo_assets_tests.tables.tile_folders import COORDS, write_tiles

AGES = np.linspace(20, 80, 30)
MEANS = np.outer(AGES / 20, [1, -1, 2, 0.5]) + np.random.default_rng(0).normal(0, 0.3, (30, 4))
IDS = [f"TCGA-{at:02}.ab12" for at in range(30)]
SHEET = pl.DataFrame({"slide_id": IDS, "donor_id": IDS, "tissue": "Lung", "age": AGES})


def write(folder, name="{}.h5", n=30, **options):
    for slide_id, mean in zip(IDS[:n], MEANS, strict=False):
        write_tiles(folder / name.format(slide_id), mean, **options)
    return folder


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return ha.fit(write(tmp_path_factory.mktemp("trident")), SHEET, permutations=0).clocks["Lung"]


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        (["20x_256px/features_uni_v1/{}.h5"], "trident"),
        (["h5_files/{}.h5", "pt_files/{}.pt"], "clam"),
        (["pt_files/{}.pt"], "clam"),
        (["{}.h5"], "stamp"),
        (["{}.svs.npy"], "plain"),
    ],
)
def test_each_layout_gives_each_slides_mean(tmp_path, names, layout):
    for name in names:
        write(tmp_path, name, 3, layout=layout)
    (tmp_path / "patches").mkdir()
    with h5py.File(tmp_path / "patches" / f"{IDS[0]}.h5", "w") as file:
        file["coords"] = COORDS
    features = read_features(tmp_path)
    assert (features.slide_ids, features.obs["n_tiles"].to_list(), features.notes) == (IDS[:3], [12] * 3, ())
    assert features.values == pytest.approx(MEANS[:3], abs=2e-3)


def test_a_store_that_lazyslide_wrote(tmp_path):
    """From LazySlide 0.13 and ResNet-18, on a drawn slide. The numbers are those that it reported."""
    shutil.unpack_archive(Path(__file__).with_name("lazyslide_store.zip"), tmp_path)
    features = read_features(tmp_path)
    assert (features.slide_ids, features.source, features.values.shape) == (["drawn"], "resnet18", (1, 512))
    assert features.values[0, :3] == pytest.approx([0.23051186, 0.0201587, 0.0247556], rel=1e-5)
    with open_tile_file(tmp_path / "drawn.zarr") as file:
        assert file.coords[:2].tolist() == [[116, 324], [116, 548]]


class Planted:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_bad_file_stops_only_itself_and_no_pickle_runs(tmp_path, clock, monkeypatch):
    import torch

    monkeypatch.chdir(folder := write(tmp_path / "features", layout="clam"))
    (folder / "cut.h5").write_bytes((folder / f"{IDS[0]}.h5").read_bytes()[:900])
    torch.save(Planted(), folder / "pickle.pt")
    np.save(folder / "objects.npy", np.array([Planted()]))
    np.save(folder / "empty.npy", np.empty((0, 4)))
    np.save(folder / "nan.npy", np.full((3, 4), np.nan))
    failed = ha.score(folder, clock).filter(pl.col("predicted_age").is_null())
    expected = dict.fromkeys(["cut", "nan", "objects", "pickle"], "corrupt") | {"empty": "blank"}
    assert dict(failed.select("slide_id", "status").rows()) == expected
    assert not Path("ran").exists()
    SHEET.write_csv("sheet.csv")
    result = histo_here("fit", folder, "--metadata", "sheet.csv", "--out", tmp_path / "out")
    assert (result.exit_code, len(pl.read_csv(tmp_path / "out/age_gaps.csv"))) == (1, 30)


def test_features_of_two_encoders_never_mix(tmp_path, clock):
    with pytest.raises(ha.HistoError, match="features of uni_v1, and these are of conch"):
        ha.score(write(tmp_path / "both/features_conch", n=2, encoder="conch"), clock)
    write(tmp_path / "both/features_uni", n=2)
    with pytest.raises(ha.HistoError, match="folder of one encoder"):
        read_features(tmp_path / "both")
    write_tiles(tmp_path / "wide/a.npy", np.ones(6))
    with pytest.raises(ha.HistoError, match="fitted on 4 features, and these are 6"):
        ha.score(tmp_path / "wide", clock)
    with pytest.raises(ha.HistoError, match="features of a have another width"):
        read_features(write(tmp_path / "wide", "{}.npy", 2))


@pytest.mark.parametrize("layout", ["trident", "stamp"])
def test_coordinates_give_a_map_that_averages_to_the_score(tmp_path, clock, layout):
    scores = ha.score(write(tmp_path / "in", n=1, layout=layout), clock, maps=tmp_path / "maps", mpp=0.5)
    tiles = json.loads((tmp_path / "maps" / f"{IDS[0]}.ages.geojson").read_text())["features"]
    ages = [tile["properties"]["measurements"]["age_years"] for tile in tiles]
    assert np.mean(ages) == pytest.approx(scores["predicted_age"][0], abs=0.01)
    assert tiles[5]["geometry"]["coordinates"][0][::2] == [[256, 256], [512, 512], [256, 256]]
    assert (tmp_path / "maps" / f"{IDS[0]}.ages.png").exists()


def test_tiles_are_pooled_as_they_stream(tmp_path):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("features", (40_000, 1536), "f4", chunks=(64, 1536), fillvalue=0.1)
    tracemalloc.start()
    values, peak = read_features(tmp_path).values, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (values.min(), peak < 40e6) == (pytest.approx(0.1, rel=1e-5), True)
