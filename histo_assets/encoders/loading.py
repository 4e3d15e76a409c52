"""Build an encoder's torch model with its pretrained weights."""

import difflib
from typing import Any

import timm
import torch
import xxhash
from huggingface_hub import try_to_load_from_cache

from histo_assets.encoders.registry import EncoderSpec
from histo_assets.errors import HistoError
from histo_assets.recipe import EncoderCard

_USUAL_INPUT_PX = 224


class TileModel(torch.nn.Module):
    """uint8 tiles in, features out. Normalisation is inside, so no runtime can leave it out."""

    mean: torch.Tensor
    gain: torch.Tensor

    def __init__(self, backbone: torch.nn.Module, card: EncoderCard) -> None:
        super().__init__()
        self.backbone = backbone
        self.card = card
        self.register_buffer("mean", 255 * torch.tensor(card.mean).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / (255 * torch.tensor(card.std).view(1, 3, 1, 1)))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return self.backbone((tiles.permute(0, 3, 1, 2).float() - self.mean) * self.gain)


def load_model(spec: EncoderSpec) -> TileModel:
    backbone = _pretrained(spec.source).eval().requires_grad_(requires_grad=False)
    config: Any = backbone.pretrained_cfg
    input_px = config["input_size"][-1] if config.get("fixed_input_size") else _USUAL_INPUT_PX
    card = EncoderCard(
        name=spec.name,
        weights_hash=_weights_hash(backbone),
        n_features=backbone(torch.zeros(1, 3, input_px, input_px)).shape[1],
        input_px=input_px,
        mean=config["mean"],
        std=config["std"],
        pooling="model",
    )
    return TileModel(backbone, card).eval()


def _pretrained(source: str) -> torch.nn.Module:
    if ":" not in source and not timm.is_model(source):
        close = difflib.get_close_matches(source, timm.list_models(), n=3)
        hint = f" Did you mean {', '.join(close)}?" if close else ""
        raise HistoError(f"There is no encoder or timm model named {source!r}.{hint}")
    try:
        return timm.create_model(
            source, pretrained=True, num_classes=0, pretrained_cfg_overlay=_cached(source)
        )
    except Exception as error:
        raise HistoError(f"Could not load the weights of {source}: {error}") from error


def _cached(source: str) -> dict[str, str] | None:
    """Point timm at weights already downloaded; left alone, it asks the hub on every load."""
    config = None if ":" in source else timm.models.get_pretrained_cfg(source)
    if config and config.hf_hub_id and not config.hf_hub_filename:
        file = try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
        if isinstance(file, str):
            return {"file": file, "custom_load": False}  # type: ignore[dict-item]
    return None


def _weights_hash(model: torch.nn.Module) -> str:
    """Of the values alone, so that it survives a change of file format or of parameter names."""
    hashes = (xxhash.xxh3_128_digest(tensor.contiguous().numpy()) for tensor in model.state_dict().values())
    return xxhash.xxh3_128_hexdigest(b"".join(sorted(hashes)))
