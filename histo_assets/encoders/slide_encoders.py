"""TITAN and PRISM: a slide's tile features in, one vector out."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from histo_assets.encoders.loaders import transformers_model
from histo_assets.encoders.loading import loading
from histo_assets.encoders.opening import torch_device
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.encoders.tile_features import SlideEmbedding, TileFeatureWriter, read_embedding
from histo_assets.encoders.tile_rows import read_narrowest
from histo_assets.encoders.weights import weights_hash
from histo_assets.errors import HistoError
from histo_assets.recipe import Device, Recipe
from histo_assets.slides.tiles import Tiles
from histo_assets.store.digests import digest


@dataclass(frozen=True)
class SlideEncoder:
    spec: EncoderSpec
    model: Any
    weights_hash: str
    device: str

    def encode(self, features: np.ndarray, coords: np.ndarray, tile_px: int) -> np.ndarray:
        """Coordinates and the tile's size are in level-0 pixels."""
        tiles = torch.from_numpy(features).to(self.device, torch.float32)[None]
        mixed = torch.autocast(self.device, torch.float16, enabled=self.device == "cuda")
        with torch.no_grad(), mixed:
            if self.spec.loader == "titan":
                places = torch.from_numpy(coords).to(self.device)[None]
                output = self.model.encode_slide_from_patch_features(tiles, places, tile_px)
            else:
                output = self.model.slide_representations(tiles)["image_embedding"]
        vector = output.float().cpu().numpy().ravel()
        if len(vector) != (self.spec.n_features or len(vector)) or not np.isfinite(vector).all():
            raise HistoError(f"{self.spec.name} did not give {self.spec.n_features} finite values.")
        return vector

    def embed(self, tile_file: Path, tiles: Tiles, out: Path) -> SlideEmbedding:
        """Write a feature file that has a slide vector and no rows for tiles."""
        source = read_embedding(tile_file)
        vector = self.encode(*read_narrowest(tile_file), tiles.width)
        card, tiling = source.recipe.encoder, source.recipe.tiling
        changes = {
            "name": self.spec.name,
            "weights_hash": digest([card.weights_hash, self.weights_hash]),
            "n_features": len(vector),
            "pooling": f"{card.pooling}, then {self.spec.loader}",
        }
        recipe = Recipe(encoder=card.model_copy(update=changes), tiling=tiling.narrowest)
        embedding = SlideEmbedding(vector, recipe, source.details)
        with TileFeatureWriter(out, tiles, recipe, "fp32") as writer:
            writer.finish(embedding)
        return embedding


@cache
def open_slide_encoder(spec: EncoderSpec, device: Device = "auto") -> SlideEncoder:
    chosen = torch_device(device)
    with loading(spec):
        model = transformers_model(spec)
    hashed = weights_hash(model)
    return SlideEncoder(spec, model.to(chosen), hashed, chosen)
