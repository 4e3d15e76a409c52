"""How a clock is fitted."""

from typing import Literal, Self, get_args

from pydantic import Field, field_validator

from histo_assets.clocks.age_trend import Shape
from histo_assets.settings import Settings
from histo_assets.stats.ridge import Scaling

Covariate = Literal["sex", "cohort", "ischemic_minutes", "tissue"]
Regressor = Literal[
    "ridge",
    "ols",
    "lasso",
    "elastic_net",
    "bayesian_ridge",
    "huber",
    "quantile",
    "gamma",
    "tweedie",
    "svr",
    "linear_svr",
    "random_forest",
    "lightgbm",
    "mlp",
    "l2_mlp",
    "l1_mlp",
]
REGRESSORS: tuple[Regressor, ...] = get_args(Regressor)


class ClockSettings(Settings):
    folds: int = Field(5, ge=2, le=50)
    seed: int = Field(0, ge=0)
    alpha: float | None = Field(None, gt=0)
    """None tunes the penalty within each training fold."""
    scaling: Scaling = "stable"
    covariates: tuple[Covariate, ...] = ()
    """Fed to the model beside the image features. Such a clock needs them to score."""
    age_trend: Shape = "flexible"
    """Of the curve of prediction on age that `gap_adj` is free of."""
    controls: str | None = None
    """`COLUMN=VALUE`. The clock learns from these slides alone, and scores the others."""
    synthetic: bool = False
    """That the features or the ages are made up, which the clock then says whenever it scores."""
    permutations: int = Field(200, ge=0, le=10_000)
    min_donors: int = Field(10, ge=10)
    regressor: Regressor = "ridge"
    """`alpha` and `permutations` are for ridge alone."""
    tissue_regressors: dict[str, Regressor] = Field(default_factory=dict)
    """By tissue, the exceptions to `regressor`."""

    @field_validator("controls")
    @classmethod
    def _column_and_value(cls, controls: str | None) -> str | None:
        if controls is not None and not all(part.strip() for part in controls.partition("=")):
            raise ValueError('give a column and its value, as in "group=control"')
        return controls

    def for_tissue(self, tissue: str | None) -> Self:
        exceptions = {name.casefold(): regressor for name, regressor in self.tissue_regressors.items()}
        regressor = exceptions.get((tissue or "").casefold(), self.regressor)
        return self.model_copy(update={"regressor": regressor, "tissue_regressors": {}})


CLOCK_SUFFIX = ".clock"
