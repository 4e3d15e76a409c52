"""What a feature means. Features and clocks carry a recipe, and only equal recipes mix."""

from typing import Literal, Self

from pydantic import Field, field_validator

from histo_assets.settings import Settings

DEFAULT_ENCODER = "convnext_base"
MIN_WIDTH, MAX_WIDTH = 32, 4096

Precision = Literal["auto", "fp32", "bf16"]
Device = Literal["auto", "cpu", "cuda"]
MaskMethod = Literal["default", "paper"]


class Tiling(Settings):
    """Which pixels a model sees."""

    widths: tuple[int, ...] = Field((224, 448, 896), min_length=1)
    mpp: float = Field(0.5, ge=0.1, le=8)
    mask: MaskMethod = "default"
    colour: Literal["stored", "srgb"] = "stored"
    """`srgb` applies a slide's ICC profile. Not the default: only some files carry one."""

    @field_validator("widths")
    @classmethod
    def _sorted_and_even(cls, widths: tuple[int, ...]) -> tuple[int, ...]:
        if any(width % 2 or not MIN_WIDTH <= width <= MAX_WIDTH for width in widths):
            raise ValueError(f"each width must be an even number from {MIN_WIDTH} to {MAX_WIDTH}")
        return tuple(sorted(set(widths)))

    @property
    def stride(self) -> int:
        """The narrowest view tiles the tissue; wider views share its centres."""
        return self.widths[0]

    @property
    def narrowest(self) -> Self:
        """The same tiles, without the wider views."""
        return self.model_copy(update={"widths": (self.stride,)})


class EncoderCard(Settings):
    """The facts of one model with one set of weights."""

    name: str
    weights_hash: str
    n_features: int
    input_px: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    pooling: str
    """For a slide encoder: that of its tile encoder, then its own."""

    @property
    def is_slide_encoder(self) -> bool:
        return ", then " in self.pooling


class Recipe(Settings):
    encoder: EncoderCard
    tiling: Tiling
    resize: Literal["area"] = "area"
    slide_pooling: Literal["mean"] = "mean"

    @property
    def feature_names(self) -> list[str]:
        """The weights are in each name, so that columns of two encoders never match by accident."""
        weights, n_features = self.encoder.weights_hash[:6], self.encoder.n_features
        return [f"w{width}_{i}_{weights}" for width in self.tiling.widths for i in range(n_features)]

    def differences(self, other: Recipe) -> list[str]:
        """Each setting that differs, as `name: ours, not theirs`. An encoder's name is only a label."""
        ours, theirs = self._flat(), other._flat()
        return [f"{key}: {ours[key]}, not {theirs[key]}" for key in ours if ours[key] != theirs[key]]

    def _flat(self) -> dict[str, object]:
        rest = self.model_dump(exclude={"encoder", "tiling"})
        return self.encoder.model_dump(exclude={"name"}) | self.tiling.model_dump() | rest
