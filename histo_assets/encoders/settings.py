"""Which models a study runs."""

from pydantic import Field

from histo_assets.recipe import DEFAULT_ENCODER, Device, Precision
from histo_assets.settings import Settings


class Embedding(Settings):
    encoders: tuple[str, ...] = Field((DEFAULT_ENCODER,), min_length=1)
    """Clocks use the first."""
    device: Device = "auto"
    precision: Precision = "auto"
    max_tiles: int | None = Field(None, ge=1)
    """Embed only this many tiles of each slide, spread over it at random."""


class ModelSettings(Settings):
    pass
