"""Which models a study runs."""

from pydantic import Field

from histo_assets.recipe import DEFAULT_ENCODER, Device, Precision
from histo_assets.settings import Settings

FINE_TUNED = "fine_tuned"
"""In `encoders`, the result of the study's own fine-tuning."""


class Embedding(Settings):
    encoders: tuple[str, ...] = Field((DEFAULT_ENCODER,), min_length=1)
    """Clocks use the first."""
    device: Device = "auto"
    precision: Precision = "auto"
    max_tiles: int | None = Field(None, ge=1)
    """Embed only this many tiles of each slide, spread over it at random."""
    trust_remote_code: tuple[str, ...] = ()
    """The encoders that may run code which comes with their weights."""
