"""An encoder on every CUDA device in sight."""

import copy
import logging
from collections.abc import Generator, Iterable
from functools import cache
from itertools import chain

import numpy as np
import torch

from histo_assets.encoders.loading import TileModel, load_model
from histo_assets.encoders.runtime import Encoder, Lane
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.encoders.torch_runtime import forward
from histo_assets.errors import TemporaryError
from histo_assets.recipe import Precision

_BATCH, _TILES_CHECKED = 128, 32
_LANES_PER_GPU = 2
"""While one computes, the other copies its next batch."""
_LARGEST_ERROR = {"fp16": 0.02, "bf16": 0.1}
"""Of a tile's features against fp32, as a share of their length."""


def open_on_gpu(spec: EncoderSpec, precision: Precision) -> Encoder:
    model = load_model(spec).to(memory_format=torch.channels_last)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    formats: list[str] = [precision] if precision != "auto" else [spec.gpu_precision, "bf16", "fp32"]
    if precision == "auto" and not torch.cuda.is_bf16_supported(including_emulation=False):
        formats = [name for name in formats if name != "bf16"]
    try:
        copies = [copy.deepcopy(model).to(f"cuda:{index}") for index in range(torch.cuda.device_count())]
    except torch.OutOfMemoryError:
        raise _too_little_memory() from None
    return GpuEncoder(copies, list(dict.fromkeys(formats)))


class GpuEncoder(Encoder):
    """Takes the first number format that agrees with fp32 on the first tiles that it is given."""

    def __init__(self, models: list[TileModel], formats: list[str]) -> None:
        self._models, self._unchecked = models, formats
        self._start(formats[0])

    def encode(self, stacks: Iterable[np.ndarray]) -> Generator[np.ndarray]:
        rest, seen = iter(stacks), []
        while self._unchecked and (stack := next(rest, None)) is not None:
            seen.append(stack)
            if len(stack):
                self._choose_format(stack[:_TILES_CHECKED])
        yield from super().encode(chain(seen, rest))

    def _start(self, precision: str) -> None:
        """Halve the batch until it fits. A captured graph holds its memory, so none runs out later."""
        card, batch = self._models[0].card, _BATCH
        while batch:
            # Without the lanes of an earlier format, whose memory is needed.
            super().__init__(card, "cuda", precision, [])
            torch.cuda.empty_cache()
            try:
                lanes = [open_lane(model, precision, batch) for model in self._models * _LANES_PER_GPU]
            except torch.OutOfMemoryError:
                batch //= 2
            else:
                return super().__init__(card, "cuda", precision, lanes)
        raise _too_little_memory()

    def _choose_format(self, images: np.ndarray) -> None:
        name, model = self.card.name, self._models[0]
        tiles = torch.tensor(images[: max(1, len(self.lanes[0].images) // 4)], device=model.mean.device)
        exact = forward(model, tiles, "fp32")
        for precision in self._unchecked:
            error = ((forward(model, tiles, precision) - exact).norm(dim=1) / exact.norm(dim=1)).max()
            if precision == "fp32" or error <= _LARGEST_ERROR[precision]:
                break
        else:
            raise TemporaryError(f"In {precision}, {name} does not agree with fp32. Use precision fp32.")
        if precision != self.precision:
            _say_once(f"In {self.precision}, {name} does not agree with fp32, so it runs in {precision}.")
            self._start(precision)
        self._unchecked = []


class _GpuLane:
    """Pinned uint8 in, one captured graph, pinned features out, all on a stream of its own."""

    def __init__(self, model: TileModel, precision: str, batch: int) -> None:
        card, device = model.card, model.mean.device
        self._model, self._precision = model, precision
        shape = (batch, card.input_px, card.input_px, 3)
        self._pinned_in = torch.zeros(shape, dtype=torch.uint8).pin_memory()
        self._pinned_out = torch.zeros((batch, card.n_features)).pin_memory()
        self.images = self._pinned_in.numpy()
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        with torch.cuda.device(device), torch.cuda.stream(self._stream):
            self._input = self._pinned_in.to(device)
            for _ in range(3):  # cuDNN picks its kernels in the first runs, which cannot be captured.
                forward(model, self._input, precision)

    def capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        # The outer stream is restored even if the capture fails, and torch then leaves its own in place.
        with (
            torch.cuda.device(self._input.device),
            torch.cuda.stream(self._stream),
            torch.cuda.graph(graph, stream=self._stream),
        ):
            self._output = forward(self._model, self._input, self._precision)
        self._graph = graph

    def run(self) -> np.ndarray:
        with torch.cuda.device(self._input.device), torch.cuda.stream(self._stream):
            self._input.copy_(self._pinned_in, non_blocking=True)
            if self._graph:
                self._graph.replay()
            else:
                self._output = forward(self._model, self._input, self._precision)
            self._pinned_out.copy_(self._output, non_blocking=True)
        self._stream.synchronize()
        return self._pinned_out.numpy()


def open_lane(model: TileModel, precision: str, batch: int) -> Lane:
    lane = _GpuLane(model, precision, batch)
    try:
        lane.capture()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        # As for a model that looks at its own values on the CPU.
        _say_once(f"{model.card.name} cannot be captured as a CUDA graph, and runs a little slower.")
    return lane


@cache
def _say_once(words: str) -> None:
    logging.getLogger(__name__).warning(words)


def _too_little_memory() -> TemporaryError:
    return TemporaryError("The GPU has too little free memory for this encoder, even one tile at a time.")
