"""Build an encoder's torch model with its pretrained weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from histo_assets.encoders.loaders import LOADERS
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.encoders.weights import weights_hash
from histo_assets.errors import HistoError, TemporaryError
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


@contextmanager
def loading(spec: EncoderSpec) -> Iterator[None]:
    """Each library has its own errors for files that are absent, damaged or of another model."""
    try:
        yield
    except HistoError:
        raise
    except Exception as error:
        raise TemporaryError(f"Could not load {spec.name}: {str(error)[:600]}") from error


def load_model(spec: EncoderSpec) -> TileModel:
    with loading(spec):
        backbone = LOADERS[spec.loader](spec).eval()
        config = getattr(backbone.model, "pretrained_cfg", {})
        own_px = config["input_size"][-1] if config.get("fixed_input_size") else _USUAL_INPUT_PX
        input_px = spec.input_px or own_px
        shape = tuple(backbone(torch.zeros(1, 3, input_px, input_px)).shape[1:])
    if shape != (spec.n_features or shape[0],):
        raise HistoError(
            f"{spec.name} gives {' x '.join(map(str, shape))} values a tile, not "
            f"{spec.n_features or 'one vector'}. Check its weights and its pooling."
        )
    card = EncoderCard(
        name=spec.name,
        weights_hash=weights_hash(backbone),
        n_features=shape[0],
        input_px=input_px,
        mean=spec.mean or config["mean"],
        std=spec.std or config["std"],
        pooling=spec.pooling,
    )
    return TileModel(backbone, card).eval()
