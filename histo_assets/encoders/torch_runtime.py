"""The torch runtime on the CPU, for a model that OpenVINO cannot convert."""

import numpy as np
import torch

from histo_assets.encoders.loading import TileModel, load_model
from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.environment import usable_cores
from histo_assets.recipe import Precision

_BATCH = 8
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def open_with_torch(spec: EncoderSpec, precision: Precision) -> Encoder:
    model = load_model(spec).to(memory_format=torch.channels_last)
    chosen = "fp32" if precision == "auto" else precision
    torch.set_num_threads(usable_cores())
    return Encoder(model.card, "cpu", chosen, [_CpuLane(model, chosen)])


def forward(model: torch.nn.Module, images: torch.Tensor, precision: str) -> torch.Tensor:
    # Autocast's cache of converted weights must not end up inside a captured graph.
    mixed = torch.autocast(
        images.device.type, _DTYPES[precision], enabled=precision != "fp32", cache_enabled=False
    )
    with torch.no_grad(), mixed:
        return model(images).float()


class _CpuLane:
    def __init__(self, model: TileModel, precision: str) -> None:
        self._model, self._precision = model, precision
        self.images = np.zeros((_BATCH, model.card.input_px, model.card.input_px, 3), np.uint8)

    def run(self) -> np.ndarray:
        return forward(self._model, torch.from_numpy(self.images), self._precision).numpy()
