"""The torch runtime: every CUDA device in sight, or the CPU for a model that OpenVINO cannot convert."""

import copy
from collections.abc import Callable

import numpy as np
import torch

from histo_assets.encoders.loading import TileModel, load_model
from histo_assets.encoders.runtime import Encoder, Lane
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError
from histo_assets.recipe import Precision

_CPU_BATCH, _GPU_BATCH = 8, 128
_LANES_PER_GPU = 2
"""While one computes, the other copies its next batch."""
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def open_with_torch(spec: EncoderSpec, precision: Precision, device: str) -> Encoder:
    model = load_model(spec).to(memory_format=torch.channels_last)
    # On a GPU fp16 is as fast as bf16, eight times finer, and there on every card.
    chosen = {"cuda": "fp16", "cpu": "fp32"}[device] if precision == "auto" else precision
    dtype = _DTYPES[chosen]
    if device == "cpu":
        torch.set_num_threads(usable_cores())
        return Encoder(model.card, device, chosen, [_CpuLane(model, dtype)])
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    copies = [copy.deepcopy(model).to(f"cuda:{index}") for index in range(torch.cuda.device_count())]
    lanes = largest_that_fits(lambda batch: [_GpuLane(m, dtype, batch) for m in copies * _LANES_PER_GPU])
    return Encoder(model.card, device, chosen, lanes)


def largest_that_fits(make_lanes: Callable[[int], list[Lane]]) -> list[Lane]:
    """Halve the batch until it fits. A captured graph holds its memory, so none runs out later."""
    batch = _GPU_BATCH
    while batch:
        try:
            return make_lanes(batch)
        except torch.OutOfMemoryError:
            batch //= 2
        torch.cuda.empty_cache()
    raise HistoError("The GPU has too little free memory for this encoder, even one tile at a time.")


def _forward(model: TileModel, images: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    # Autocast's cache of converted weights must not end up inside a captured graph.
    mixed = torch.autocast(images.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)
    with torch.no_grad(), mixed:
        return model(images).float()


class _CpuLane:
    def __init__(self, model: TileModel, dtype: torch.dtype) -> None:
        self._model, self._dtype = model, dtype
        self.images = np.zeros((_CPU_BATCH, model.card.input_px, model.card.input_px, 3), np.uint8)

    def run(self) -> np.ndarray:
        return _forward(self._model, torch.from_numpy(self.images), self._dtype).numpy()


class _GpuLane:
    """Pinned uint8 in, one captured graph, pinned features out, all on a stream of its own."""

    def __init__(self, model: TileModel, dtype: torch.dtype, batch: int) -> None:
        card, device = model.card, model.mean.device
        self._model = model  # The graph reads its weights but holds no reference to them.
        self._pinned_in = torch.zeros(
            (batch, card.input_px, card.input_px, 3), dtype=torch.uint8
        ).pin_memory()
        self._pinned_out = torch.zeros((batch, card.n_features)).pin_memory()
        self.images = self._pinned_in.numpy()
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.cuda.stream(self._stream):
            self._input = self._pinned_in.to(device)
            for _ in range(3):  # cuDNN picks its kernels in the first runs, which cannot be captured.
                _forward(model, self._input, dtype)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = _forward(model, self._input, dtype)

    def run(self) -> np.ndarray:
        with torch.cuda.device(self._input.device), torch.cuda.stream(self._stream):
            self._input.copy_(self._pinned_in, non_blocking=True)
            self._graph.replay()
            self._pinned_out.copy_(self._output, non_blocking=True)
        self._stream.synchronize()
        return self._pinned_out.numpy()
