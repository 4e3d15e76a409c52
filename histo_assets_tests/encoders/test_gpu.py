"""The GPU's branches on a stand-in that fails in each way and, where there is a GPU, on the real thing.

It needs no fixture, so `pytest --noconftest` runs it on a machine that has little but torch.
"""

import numpy as np
import pytest
import timm
import torch

from histo_assets.demo.painting import TISSUES, paint_tissue
from histo_assets.encoders import gpu, opening
from histo_assets.encoders.gpu_driver import Driver
from histo_assets.encoders.loading import TileModel
from histo_assets.encoders.torch_runtime import forward
from histo_assets.errors import HistoError
from histo_assets.recipe import EncoderCard

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def tiles(n, px):
    rng = np.random.default_rng(0)
    picture = paint_tissue(TISSUES["Lung"], 50, 1000, rng)
    return np.stack([picture[y : y + px, x : x + px] for x, y in rng.integers(0, 1000 - px, (n, 2))])


def tile_model(backbone, n_features, px):
    statistics = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    card = EncoderCard(
        name="seeded", weights_hash="0", n_features=n_features, input_px=px, pooling="model", **statistics
    )
    return TileModel(backbone, card).eval().requires_grad_(requires_grad=False)


class Small(torch.nn.Module):
    """With a `gain` of a million, its hidden values do not fit in fp16."""

    def __init__(self, gain=1, looks_on_the_cpu=False):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.gain, self.looks = torch.nn.Linear(3 * 32 * 32, 64), gain, looks_on_the_cpu

    def forward(self, images):
        hidden = self.first(images.flatten(1)) * self.gain
        return hidden.float() / self.gain + (0 * hidden.float().sum().item() if self.looks else 0)


class StandInLane:
    room, can_capture = 128, True

    def __init__(self, model, precision, batch):
        if batch > self.room:
            raise torch.OutOfMemoryError
        self.images = np.zeros((batch, 32, 32, 3), np.uint8)
        self.run = lambda: forward(model, torch.from_numpy(self.images), precision).numpy()

    def capture(self):
        if not self.can_capture:
            raise RuntimeError("operation not permitted when stream is capturing")


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=needs_cuda)])
def opened(request, monkeypatch):
    """Gives an encoder, and a check of its features against fp32 on the CPU."""
    gpu._say_once.cache_clear()
    if request.param == "stand-in":
        monkeypatch.setattr(gpu, "_GpuLane", StandInLane)

    def open_small(backbone, formats):
        model, images = tile_model(backbone, 64, 32), tiles(300, 32)
        expected = forward(model, torch.from_numpy(images), "fp32").numpy()
        monkeypatch.setattr(StandInLane, "can_capture", not backbone.looks)
        encoder = gpu.GpuEncoder([model.to("cuda" if request.param == "cuda" else "cpu")], formats)
        features = np.vstack(list(encoder.encode([images[:0], images[:7], images[7:]])))
        return encoder, np.linalg.norm(features - expected) / np.linalg.norm(expected)

    return open_small


def test_a_format_that_agrees_with_fp32_is_kept(opened, caplog):
    encoder, error = opened(Small(), ["fp16", "bf16", "fp32"])
    assert (encoder.precision, caplog.messages) == ("fp16", [])
    assert error < 0.002


def test_a_format_that_overflows_gives_way_to_the_next(opened, caplog):
    encoder, error = opened(Small(gain=1e6), ["fp16", "bf16", "fp32"])
    assert encoder.precision == "bf16"
    assert error < 0.02
    assert caplog.messages == ["In fp16, seeded does not agree with fp32, so it runs in bf16."]


def test_a_format_that_was_asked_for_is_refused_and_not_replaced(opened):
    with pytest.raises(HistoError, match="Use precision fp32"):
        opened(Small(gain=1e6), ["fp16"])


def test_a_model_that_cannot_be_captured_runs_without_and_says_so_once(opened, caplog):
    _, error = opened(Small(looks_on_the_cpu=True), ["fp32"])
    assert error < 1e-4
    assert ["cannot be captured" in message for message in caplog.messages] == [True]


def test_the_batch_shrinks_until_it_fits_in_memory(monkeypatch):
    monkeypatch.setattr(gpu, "_GpuLane", StandInLane)
    monkeypatch.setattr(StandInLane, "room", 40)
    assert len(gpu.GpuEncoder([tile_model(Small(), 64, 32)], ["fp32"]).lanes[0].images) == 32
    monkeypatch.setattr(StandInLane, "room", 0)
    with pytest.raises(HistoError, match="too little free memory"):
        gpu.GpuEncoder([tile_model(Small(), 64, 32)], ["fp32"])


@pytest.mark.parametrize(
    ("driver", "built_for", "fix"),
    [
        (Driver(12), "13.0", "Install driver 580 or later, or a build of torch for CUDA 12"),
        (Driver(13), None, "Install a CUDA build of torch"),
        (Driver(13, start_error=803), "13.0", "nvidia-smi"),
        (Driver(13), "13.0", "no kernel image is available"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_an_error_that_names_the_fix(monkeypatch, driver, built_for, fix):
    def unsupported(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")

    monkeypatch.setattr(opening, "gpu_driver", lambda: driver)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr(torch, "ones", unsupported)
    with pytest.raises(HistoError, match=fix):
        opening.torch_device("auto")
    assert opening.torch_device("cpu") == "cpu"


def test_without_a_gpu_only_asking_for_cuda_is_an_error(monkeypatch):
    monkeypatch.setattr(opening, "gpu_driver", lambda: None)
    assert opening.torch_device("auto") == "cpu"
    with pytest.raises(HistoError, match="CUDA was asked for"):
        opening.torch_device("cuda")


@needs_cuda
@pytest.mark.parametrize("architecture", ["resnet18", "convnext_tiny", "vit_small_patch16_224"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.005), ("bf16", 0.04)])
def test_cuda_agrees_with_the_cpu(architecture, precision, tolerance, monkeypatch):
    torch.manual_seed(0)
    backbone, images = timm.create_model(architecture, num_classes=0), tiles(300, 224)
    model = tile_model(backbone, backbone.num_features, 224)
    expected = forward(model, torch.from_numpy(images), "fp32").numpy()
    monkeypatch.setattr(gpu, "load_model", lambda _: model)
    assert opening.torch_device("auto") == "cuda"
    (features,) = gpu.open_on_gpu(None, precision).encode([images])
    assert (np.linalg.norm(features - expected, axis=1) / np.linalg.norm(expected, axis=1)).max() < tolerance


@needs_cuda
def test_on_a_gpu_with_little_free_memory_the_batch_shrinks(monkeypatch):
    backbone, images = timm.create_model("convnext_tiny", num_classes=0), tiles(100, 224)
    monkeypatch.setattr(gpu, "load_model", lambda _: tile_model(backbone, 768, 224))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.5e9 / torch.cuda.mem_get_info()[1])
    try:
        encoder = gpu.open_on_gpu(None, "fp32")
        (features,) = encoder.encode([images])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(encoder.lanes[0].images) < 128
    assert np.isfinite(features).all()
