"""What a clock predicts for donors of each age. Adjusted gaps, percentiles and intervals follow from it."""

from typing import Literal, Self

import numpy as np

from histo_assets.settings import Settings
from histo_assets.stats.intervals import conformal_half_width
from histo_assets.stats.linear_algebra import orthonormal_basis, residuals
from histo_assets.stats.lines import line
from histo_assets.stats.splines import knots_for, most_terms, spline_terms

Shape = Literal["flexible", "linear"]

_GRID_POINTS = 26
_DONORS_FOR_A_SPREAD_BY_AGE = 100
_HALF_A_BRACKET = 4.5


def expected_predictions(age: np.ndarray, predicted: np.ndarray, at: np.ndarray, shape: Shape) -> np.ndarray:
    """The curve of prediction on age, with as many bends as leaving out each slide bears out."""

    def terms(ages: np.ndarray, knots: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(ages)), spline_terms(ages, knots)])

    def left_out_error(knots: np.ndarray) -> float:
        basis = orthonormal_basis(terms(age, knots))
        kept = np.maximum(1 - np.square(basis).sum(axis=1), 1e-9)
        return float(np.square(residuals(predicted, basis) / kept).sum())

    most = most_terms(len(age)) if shape == "flexible" else 1
    knots = min((knots_for(age, n_terms) for n_terms in range(1, most + 1)), key=left_out_error)
    return terms(at, knots) @ np.linalg.lstsq(terms(age, knots), predicted)[0]


class AgeTrend(Settings):
    """On a grid of round ages, so that it holds no donor's own."""

    ages: list[float]
    expected: list[float]
    sd: list[float]
    """Of the predictions for donors of each age."""
    limit: float
    """In SDs: 90% of new donors' predictions are this close to what is expected."""

    @classmethod
    def fitted(
        cls,
        age: np.ndarray,
        predicted: np.ndarray,
        gap: np.ndarray,
        donors: np.ndarray,
        shape: Shape,
        *,
        has_brackets: bool,
    ) -> Self:
        """From out-of-fold predictions and adjusted gaps."""
        step = 10 ** np.floor(np.log10(np.ptp(age))) / 2
        margin = min(_HALF_A_BRACKET, np.diff(np.unique(age)).min() / 2) * has_brackets
        ends = np.floor((age.min() - margin) / step) * step, np.ceil((age.max() + margin) / step) * step
        grid = np.linspace(max(ends[0], 0), ends[1], _GRID_POINTS)
        sd = np.full(len(grid), max(float(np.sqrt(np.square(gap).mean())), 1e-6))
        if donors.max() >= _DONORS_FOR_A_SPREAD_BY_AGE:
            intercept, slope = line(age, np.abs(gap))
            sd *= np.clip((intercept + slope * grid) / np.abs(gap).mean(), 0.5, 2)
        return cls(
            ages=grid.tolist(),
            expected=expected_predictions(age, predicted, grid, shape).tolist(),
            sd=sd.tolist(),
            limit=conformal_half_width(np.abs(gap) / np.interp(age, grid, sd), donors),
        )

    def expected_at(self, age: np.ndarray) -> np.ndarray:
        """Beyond the grid, it goes on at its mean slope."""
        beyond = age - np.clip(age, self.ages[0], self.ages[-1])
        return np.interp(age, self.ages, self.expected) + beyond * self._slope

    def percentile(self, age: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return 100 * ndtr((predicted - self.expected_at(age)) / np.interp(age, self.ages, self.sd))

    def interval(self, predicted: np.ndarray, further_error: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """The ages of which each prediction would be typical. So it covers young and old donors alike.

        It leaves the training ages only as far as the prediction itself comes near to doing so.
        """
        span = self.ages[-1] - self.ages[0]
        ages = np.array([self.ages[0] - 4 * span, *self.ages, self.ages[-1] + 4 * span])
        margin = np.hypot(self.limit * np.interp(ages, self.ages, self.sd), further_error)
        expected, tilt = self.expected_at(ages), 1e-9 * np.arange(len(ages))
        highest = np.maximum.accumulate(expected + margin) + tilt
        lowest = np.minimum.accumulate((expected - margin)[::-1])[::-1] + tilt
        lower = np.maximum(
            np.interp(predicted, highest, ages), np.minimum(self.ages[0], predicted - margin[0])
        )
        upper = np.minimum(
            np.interp(predicted, lowest, ages), np.maximum(self.ages[-1], predicted + margin[-1])
        )
        return np.minimum(lower.clip(0), predicted), np.maximum(upper, predicted)

    def is_outside(self, age: np.ndarray) -> np.ndarray:
        return (age < self.ages[0]) | (age > self.ages[-1])

    def is_beyond_reach(self, predicted: np.ndarray) -> np.ndarray:
        """Whether a prediction lies outside the training ages by more than the clock errs."""
        below, above = self.limit * self.sd[0], self.limit * self.sd[-1]
        return (predicted < self.ages[0] - below) | (predicted > self.ages[-1] + above)

    @property
    def _slope(self) -> float:
        return max(line(np.array(self.ages), np.array(self.expected))[1], 0)
