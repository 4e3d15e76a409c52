"""Copied beside seeded weights as a repository's own code. The interfaces of Hibou, TITAN and PRISM."""

import timm
import torch
from transformers import (
    Dinov2WithRegistersConfig,
    Dinov2WithRegistersModel,
    PreTrainedConfig,
    PreTrainedModel,
)


class HibouConfig(Dinov2WithRegistersConfig):
    model_type = "stand_in_hibou"


class Hibou(Dinov2WithRegistersModel):
    config_class = HibouConfig


class TitanConfig(PreTrainedConfig):
    model_type = "stand_in_titan"


class PrismConfig(PreTrainedConfig):
    model_type = "stand_in_prism"


class Titan(PreTrainedModel):
    config_class = TitanConfig

    def __init__(self, config):
        super().__init__(config)
        self.tiles = torch.nn.Conv2d(3, 768, 16, 16)
        self.pool = timm.layers.AttentionPoolLatent(768, num_heads=8, mlp_ratio=0.1)
        self.places = torch.nn.Linear(2, 768)
        self.post_init()

    def return_conch(self):
        return torch.nn.Sequential(self.tiles, torch.nn.Flatten(2), _Tokens(), self.pool), None

    def encode_slide_from_patch_features(self, features, coords, patch_size_lv0):
        return (features * self.places(coords / patch_size_lv0)).mean(dim=1)


class Prism(PreTrainedModel):
    config_class = PrismConfig

    def __init__(self, config):
        super().__init__(config)
        self.mix = torch.nn.Linear(config.n_inputs, 1280)
        self.post_init()

    def slide_representations(self, tile_embeddings):
        return {"image_embedding": self.mix(tile_embeddings).amax(dim=1)}


class _Tokens(torch.nn.Module):
    def forward(self, maps):
        return maps.mT
