"""Which text models score which terms."""

from pydantic import Field, PositiveInt

from histo_assets.recipe import MAX_WIDTH, MIN_WIDTH
from histo_assets.settings import Settings, StudyPath


class TextSettings(Settings):
    models: tuple[str, ...] = Field(("plip", "conch"), min_length=1)
    """Agreement is between the first two."""
    terms: StudyPath | None = None
    prompt: str = Field("{}", pattern=r"\{\}")
    """`{}` stands for the term."""
    tile_px: int = Field(512, ge=MIN_WIDTH, le=MAX_WIDTH, multiple_of=2)
    max_tiles: PositiveInt = 200
