"""Conformal prediction intervals."""

import numpy as np

COVERAGE = 0.9


def conformal_half_width(errors: np.ndarray, donors: np.ndarray) -> float:
    """The out-of-fold error that a new donor stays within, 90% of the time. Each donor counts once."""
    slides_per_donor = np.bincount(donors)
    level = min(1.0, COVERAGE * (1 + 1 / len(slides_per_donor)))
    return float(np.quantile(errors, level, weights=1 / slides_per_donor[donors], method="inverted_cdf"))
