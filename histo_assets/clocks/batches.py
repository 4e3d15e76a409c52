"""How much of a clock's accuracy is that of telling batches apart?"""

from collections.abc import Callable

import numpy as np

from histo_assets.stats.folds import splits

BATCH_METRICS = (
    *("batch_r2", "batch_p", "batch_mae_years", "within_batch_r", "within_batch_mae_years"),
    *("new_batch_mae_years", "new_batch_baseline_mae_years"),
)
_MOST_REFITS, _LEAST_TRAINING_DONORS = 5, 5

Refit = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given masks of training and held-out slides, predicts the held-out ones' ages."""


def shuffled_ages(
    age: np.ndarray, donors: np.ndarray, batches: np.ndarray, n_shuffles: int, seed: int
) -> np.ndarray:
    """Slides x shuffles. Donors swap ages within a batch, so what a batch says of age stays true."""
    firsts, rng = np.unique(donors, return_index=True)[1], np.random.default_rng(seed)
    ages = np.tile(age[firsts, None], n_shuffles)
    for _, members in splits(batches[firsts]):
        ages[members] = rng.permuted(ages[members], axis=0)
    # Repeat biopsies keep their intervals.
    return ages[donors] + (age - age[firsts][donors])[:, None]


def batch_metrics(
    age: np.ndarray,
    predicted: np.ndarray,
    donors: np.ndarray,
    folds: np.ndarray,
    batches: np.ndarray,
    refit: Refit,
) -> dict[str, float | None]:
    from scipy.special import fdtrc

    if not batches.any():
        return dict.fromkeys(BATCH_METRICS)
    from_batch = np.empty_like(age)
    for train, test in splits(folds):
        counts, sums = (np.bincount(batches[train], of, batches.max() + 1) for of in (None, age[train]))
        from_batch[test] = np.where(counts, sums / np.maximum(counts, 1), age[train].mean())[batches[test]]
    age_within, predicted_within = _within(age, batches), _within(predicted, batches)
    freedom, share = (batches.max(), max(donors.max() - batches.max(), 1)), age_within.var() / age.var()
    spread = age_within.std() * predicted_within.std()
    return {
        "batch_r2": float(1 - np.square(from_batch - age).mean() / age.var()),
        "batch_p": float(fdtrc(*freedom, (1 - share) / max(share, 1e-12) * freedom[1] / freedom[0])),
        "batch_mae_years": float(np.abs(from_batch - age).mean()),
        "within_batch_r": float((age_within * predicted_within).mean() / spread) if spread > 1e-9 else 0.0,
        "within_batch_mae_years": float(np.abs(predicted_within - age_within).mean()),
    } | _on_new_batches(age, donors, batches, refit)


def _within(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    return values - (np.bincount(batches, values) / np.bincount(batches))[batches]


def _on_new_batches(
    age: np.ndarray, donors: np.ndarray, batches: np.ndarray, refit: Refit
) -> dict[str, float | None]:
    """Many batches are left out several at a time, dealt out by size."""
    turns = np.argsort(np.argsort(-np.bincount(batches), kind="stable"))[batches] % _MOST_REFITS
    errors = []
    for _, test in splits(turns):
        train = ~np.isin(donors, donors[test])
        if len(np.unique(donors[train])) >= _LEAST_TRAINING_DONORS:
            errors.append(np.abs([refit(train, test) - age[test], age[train].mean() - age[test]]))
    means = np.hstack(errors).mean(axis=1).tolist() if errors else (None, None)
    return dict(zip(BATCH_METRICS[-2:], means, strict=True))
