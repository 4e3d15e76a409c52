"""How graph networks are trained."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from histo_assets.settings import Settings


class GraphSettings(Settings):
    layers: tuple[PositiveInt, ...] = Field((2, 4, 8), min_length=1)
    widths: tuple[PositiveInt, ...] = Field((32, 64, 128, 256), min_length=1)
    dropouts: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = Field((0.1, 0.25, 0.5), min_length=1)
    epochs: PositiveInt = 80
    batch_size: PositiveInt = 64
    learning_rate: float = Field(1e-3, gt=0)
    gate: Literal["unbounded", "sigmoid"] = "unbounded"
    """The paper's sigmoid keeps any two tiles' attention within a factor of e."""
    maps: int = Field(12, ge=1, le=100)
    """How many held-out slides of each organ to draw."""
