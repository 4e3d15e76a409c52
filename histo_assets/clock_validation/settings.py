"""Which studies of the clocks themselves are run."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from histo_assets.clocks.settings import Regressor
from histo_assets.settings import Settings


class ValidationSettings(Settings):
    transfer: bool = False
    organ_clocks: bool = False
    pan_tissue_clocks: bool = False
    regressors: Annotated[Literal["all"] | tuple[Regressor, ...], Field(union_mode="left_to_right")] = ()
    tile_sampling: bool = False
    tissues: tuple[str, ...] = ()
    """Limits `regressors` and `tile_sampling` to these."""
    tile_counts: tuple[PositiveInt, ...] = Field((4, 16, 64, 256), min_length=1)
    draws: int = Field(10, ge=2, le=100)
    max_slides: int = Field(200, ge=3)
    """Of each tissue, for `tile_sampling`."""
    precision_years: float = Field(1, gt=0)
    """The within-slide SD that a tile count should reach."""
