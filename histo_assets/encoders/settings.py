"""Which models a study runs."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from histo_assets.recipe import DEFAULT_ENCODER, MAX_WIDTH, MIN_WIDTH, Device, Precision
from histo_assets.settings import Settings, StudyPath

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


class TextSettings(Settings):
    models: tuple[str, ...] = Field(("plip", "conch"), min_length=1)
    """Agreement is between the first two."""
    terms: StudyPath | None = None
    prompt: str = Field("{}", pattern=r"\{\}")
    """`{}` stands for the term."""
    tile_px: int = Field(512, ge=MIN_WIDTH, le=MAX_WIDTH, multiple_of=2)
    max_tiles: PositiveInt = 200


class ModelSettings(Settings):
    """Each part is off until study.toml has its table."""

    fine_tune: FineTuning | None = None
    graph: GraphSettings | None = None
    text: TextSettings | None = None
