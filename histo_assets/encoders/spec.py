"""The declaration of one encoder."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from histo_assets.settings import Settings

Loader = Literal[
    "timm",
    "timm_hub",
    "torchvision",
    "transformers",
    "clip",
    "conch",
    "conch_v1_5",
    "exported",
    "fine_tuned",
    "titan",
    "prism",
]
Pooling = Literal["model", "cls", "cls_mean", "mean"]


class EncoderSpec(Settings):
    """Its dump decides when features are stale, so fields that change no feature are excluded from it."""

    name: str
    loader: Loader = "timm"
    source: str = ""
    """A timm or torchvision model name, or else a Hugging Face repository."""
    file: str | None = None
    """The weights' file within the repository or folder, where it has no usual name."""
    arguments: str = "{}"
    """For the model's constructor. Given as a table and kept as JSON, which can be hashed."""
    input_px: int | None = Field(None, ge=32, le=4096)
    mean: tuple[float, float, float] | None = None
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    pooling: Pooling = "model"
    """The model's own output, the class token, the mean of patch tokens, or the last two joined."""
    n_features: int | None = None
    """If given, a model of another size is refused."""
    tile_encoder: str | None = None
    """For a slide encoder: whose tile features it reads."""
    is_trusted: bool = False
    """Whether code that comes with the weights may run."""
    weights_digest: str | None = None
    folder: Path | None = Field(None, exclude=True)
    """Local weights, in the hub's layout."""
    brings_code: bool = Field(default=False, exclude=True)
    gpu_precision: Literal["fp16", "bf16", "fp32"] = Field("fp16", exclude=True)
    """Tried first under the precision `auto`. fp16 is as fast as bf16 and eight times finer."""
    is_gated: bool = Field(default=False, exclude=True)
    licence: str = Field("not stated", exclude=True)
    may_have_seen_gtex: bool = Field(default=False, exclude=True)
    training_donors: tuple[str, ...] = Field((), exclude=True)

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_json(cls, arguments: object) -> object:
        return json.dumps(arguments, sort_keys=True) if isinstance(arguments, dict) else arguments

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.source or self.folder):
            raise ValueError("give a source, or a folder of weights")
        if (self.loader in ("titan", "prism")) != bool(self.tile_encoder):
            raise ValueError("the loaders titan and prism, and no others, take a tile_encoder")
        # A default here would give plausible, wrong features. Only timm's weights state their own.
        if not (self.loader.startswith("timm") or self.tile_encoder) and None in self.preprocessing:
            raise ValueError(f"the loader {self.loader} needs input_px, mean and std")
        if self.pooling != "model" and self.loader not in ("timm", "timm_hub", "transformers"):
            raise ValueError(f"the loader {self.loader} offers only the pooling `model`")
        return self

    @property
    def preprocessing(self) -> tuple:
        return self.input_px, self.mean, self.std
