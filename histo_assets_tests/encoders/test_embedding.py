import subprocess
import sys

import anndata
import cv2
import h5py
import numpy as np
import openslide
import pytest
import timm
import torch

from histo_assets.encoders.embedding import embed_tiles
from histo_assets.encoders.tile_features import read_embedding
from histo_assets.recipe import Tiling
from histo_assets.slides import tiff
from histo_assets.slides.mask import find_tissue
from histo_assets.slides.opening import open_slide
from histo_assets.slides.thumbnail import read_thumbnail
from histo_assets.slides.tiles import place_tiles
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.encoders.test_runtime import colour_encoder
from histo_assets_tests.slides.builders import on_white, overwrite_chunk, pink
from histo_assets_tests.support import histo

pytestmark = pytest.mark.slow


@pytest.fixture
def slide_path(tmp_path):
    write_picture_as_svs(tmp_path / "a.svs", pink(2700, 2000), 0.5)
    return tmp_path / "a.svs"


def tiles_of(slide):
    return place_tiles(slide, find_tissue(slide, read_thumbnail(slide), "default"), Tiling())


def test_the_streamed_mean_is_the_mean_of_the_stored_tiles(slide_path, tmp_path):
    overwrite_chunk(slide_path, 40)
    with open_slide(slide_path) as slide:
        tiles = tiles_of(slide)
        (embedding,) = embed_tiles(slide, tiles, Tiling(), [colour_encoder()], [tmp_path / "a.h5"])
    with h5py.File(tmp_path / "a.h5") as file:
        features, coords = file["features"][:], file["coords"][:]
    assert embedding.details["n_dropped_tiles"] == 4
    assert features.shape == (len(tiles) - 4, 9) == (embedding.details["n_tiles"], 9)
    assert len(np.unique(coords, axis=0)) == len(features)
    np.testing.assert_allclose(embedding.mean, features.mean(axis=0), rtol=1e-5)
    np.testing.assert_array_equal(read_embedding(tmp_path / "a.h5").mean, embedding.mean)


def test_encoders_of_different_sizes_share_one_decode(slide_path, monkeypatch):
    encoders = [colour_encoder(224, batch=4), colour_encoder(448, batch=7)]
    with open_slide(slide_path) as slide:
        tiles = tiles_of(slide)
        alone = [embed_tiles(slide, tiles, Tiling(), [encoder])[0].mean for encoder in encoders]
        decoded, decode = [], tiff.decode_chunk
        monkeypatch.setattr(tiff, "decode_chunk", lambda *args: decoded.append(args[1]) or decode(*args))
        together = embed_tiles(slide, tiles, Tiling(), encoders)
    assert len(decoded) == len(set(decoded)) > 0
    np.testing.assert_array_equal([embedding.mean for embedding in together], alone)


def test_convnext_matches_plain_openslide_and_timm_on_a_real_slide(shared_data, tmp_path):
    path = shared_data / "slides" / "CMU-1-Small-Region.svs"
    histo("embed", path, "--out", tmp_path / "exact.h5ad", "--precision", "fp32", "--tile-features", tmp_path)
    histo("embed", path, "--out", tmp_path / "default.h5ad")
    exact, default = (anndata.read_h5ad(tmp_path / f"{name}.h5ad") for name in ("exact", "default"))
    assert exact.shape == (1, 3 * 1024)
    assert exact.obs.loc[path.stem, "n_tiles"] > 50
    assert np.linalg.norm(default.X - exact.X) / np.linalg.norm(exact.X) < 0.02

    with h5py.File(tmp_path / f"{path.stem}.h5") as file:
        features, coords = file["features"][::9].reshape(-1, 1024), file["coords"][::9]
    with openslide.OpenSlide(path) as slide:
        regions = [
            on_white(slide.read_region((x - (width - 224) // 2, y - (width - 224) // 2), 0, (width, width)))
            for x, y in coords.tolist()
            for width in (224, 448, 896)
        ]
    views = np.stack([cv2.resize(region, (224, 224), interpolation=cv2.INTER_AREA) for region in regions])
    normalised = (views / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    model = timm.create_model("convnext_base.fb_in22k_ft_in1k", pretrained=True, num_classes=0).eval()
    with torch.no_grad():
        reference = model(torch.from_numpy(normalised).float().permute(0, 3, 1, 2))
    assert torch.cosine_similarity(reference, torch.from_numpy(features)).min() > 0.99999


def test_a_converted_model_runs_without_torch_or_telemetry():
    script = """
import sys
from histo_assets.encoders.opening import open_encoder
from histo_assets.encoders.registry import resolve
open_encoder(resolve("resnet18"), "cpu")
print("torch" in sys.modules, any(name.startswith("openvino_telemetry.") for name in sys.modules))
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs[1].split() == ["False", "False"]
