"""How an encoder is fine-tuned."""

from pydantic import Field, PositiveInt

from histo_assets.recipe import DEFAULT_ENCODER
from histo_assets.settings import Settings


class FineTuning(Settings):
    base: str = DEFAULT_ENCODER
    slides_per_stratum: PositiveInt = 3
    tiles_per_slide: PositiveInt = 200
    validation_slides_per_stratum: PositiveInt = 1
    validation_tiles_per_slide: PositiveInt = 20
    epochs: int = Field(100, ge=1, le=10_000)
    """After the one with a frozen backbone."""
    batch_size: int = Field(64, ge=2)
    learning_rate: float | None = Field(None, gt=0)
    """None takes it from a range test."""
    range_test_steps: int = Field(100, ge=10)
    seed: int = Field(0, ge=0)
