"""How a clock is fitted."""

from typing import Literal

from pydantic import Field

from histo_assets.settings import Settings

Scaling = Literal["stable", "standard"]
Covariate = Literal["sex", "cohort", "ischemic_minutes"]


class ClockSettings(Settings):
    folds: int = Field(5, ge=2, le=50)
    seed: int = Field(0, ge=0)
    alpha: float | None = Field(None, gt=0)
    """None tunes the penalty within each training fold."""
    scaling: Scaling = "stable"
    covariates: tuple[Covariate, ...] = ()
    """Fed to the model beside the image features. Such a clock needs them to score."""
    permutations: int = Field(200, ge=0, le=10_000)
    min_donors: int = Field(10, ge=10)
