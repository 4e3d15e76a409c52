"""The organ classifier, whose head's first linear layer gives the features."""

from pathlib import Path
from typing import Any

import timm
import tomlkit
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from histo_assets.encoders.spec import EncoderSpec
from histo_assets.errors import HistoError
from histo_assets.recipe import EncoderCard
from histo_assets.store.formats import VERSIONS

N_FEATURES = 512


class TunedEncoder(nn.Module):
    """A backbone's last map, pooled by mean and by maximum, through one linear layer."""

    def __init__(self, model: Any, input_px: int) -> None:
        super().__init__()
        is_timm = hasattr(model, "forward_features")
        if not (is_timm or hasattr(model, "features")):
            raise HistoError("Fine-tuning takes alexnet or a timm model.")
        if is_timm:
            # Never run, and a fifth of a gigabyte in VGG.
            for unused in {"head", "pre_logits"} & dict(model.named_children()).keys():
                setattr(model, unused, nn.Identity())
        self.trunk = model if is_timm else model.features
        self._is_timm = is_timm
        with torch.no_grad():
            self.trunk.eval()
            width = self._pooled(torch.zeros(1, 3, input_px, input_px)).shape[1]
        self.neck = nn.Sequential(
            nn.BatchNorm1d(width), nn.Dropout(0.25), nn.Linear(width, N_FEATURES, bias=False)
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.neck(self._pooled(images))

    def _pooled(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.trunk.forward_features(images) if self._is_timm else self.trunk(images)
        if maps.ndim == 3:
            maps = maps[:, getattr(self.trunk, "num_prefix_tokens", 0) :]
        if maps.ndim == 3 or getattr(self.trunk, "output_fmt", None) == "NHWC":
            maps = maps.movedim(-1, 1)
        places = maps.flatten(2)
        return torch.cat([places.mean(dim=2), places.amax(dim=2)], dim=1)


def classifier(encoder: TunedEncoder, n_organs: int) -> nn.Sequential:
    return nn.Sequential(
        encoder, nn.ReLU(), nn.BatchNorm1d(N_FEATURES), nn.Dropout(0.5), nn.Linear(N_FEATURES, n_organs)
    )


def save_weights(encoder: nn.Module, path: Path) -> None:
    save_file({name: values.cpu().contiguous() for name, values in encoder.state_dict().items()}, path)


def declaration(base: EncoderSpec, card: EncoderCard, training_donors: list[str]) -> str:
    """The encoder.toml that makes a folder of tuned weights an encoder."""
    return tomlkit.dumps(
        {
            "format_version": VERSIONS["encoder"],
            "name": "fine_tuned",
            "loader": "fine_tuned",
            "source": base.source,
            "arguments": base.arguments,
            "folder": ".",
            **card.model_dump(include={"input_px", "mean", "std"}),
            "n_features": N_FEATURES,
            "licence": base.licence,
            "training_donors": training_donors,
        }
    )


def load_encoder(spec: EncoderSpec, weights: Path, timm_arguments: dict) -> TunedEncoder:
    from torchvision.models import get_model

    if timm.is_model(spec.source):
        model = timm.create_model(spec.source, **timm_arguments)
    else:
        model = get_model(spec.source)
    assert spec.input_px
    encoder = TunedEncoder(model, spec.input_px)
    encoder.load_state_dict(load_file(weights))
    return encoder
