"""How many tiles does a slide's age need? Reproducibility over disjoint random draws of tiles."""

from collections.abc import Callable

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clock_validation.settings import ValidationSettings
from histo_assets.clocks.fitting import Learner
from histo_assets.clocks.settings import ClockSettings
from histo_assets.errors import HistoError
from histo_assets.stats.folds import group_numbers, slide_folds, splits
from histo_assets.store.features import SlideFeatures

_MIN_SLIDES = 3

RELIABILITY_SCHEMA = pl.Schema(
    {"tissue": pl.String}
    | dict.fromkeys(("n_tiles", "n_slides", "n_draws"), pl.Int64)
    | dict.fromkeys((f"icc_{of}{end}" for of in ("age", "gap") for end in ("", "_low", "_high")), pl.Float64)
    | {"within_slide_sd_years": pl.Float64, "meets_precision": pl.Boolean, "age_kind": pl.String}
)


def icc(ratings: np.ndarray) -> tuple[float, float, float]:
    """ICC(3,1) of targets x raters, with its 95% interval (Shrout and Fleiss, 1979)."""
    from scipy.stats import f

    n, k = ratings.shape
    residuals = ratings - ratings.mean(axis=0) - ratings.mean(axis=1, keepdims=True) + ratings.mean()
    freedom = (n - 1) * (k - 1)
    between, error = k * ratings.mean(axis=1).var(ddof=1), np.square(residuals).sum() / freedom
    bounds = np.array([1, 1 / f.ppf(0.975, n - 1, freedom), f.ppf(0.975, freedom, n - 1)])
    with np.errstate(invalid="ignore"):
        value, low, high = (between * bounds - error) / (between * bounds + (k - 1) * error)
    return value, low, high


def tile_reliability(
    features: SlideFeatures,
    rows: pl.DataFrame,
    read_tiles: Callable[[str], np.ndarray],
    clock: ClockSettings,
    settings: ValidationSettings,
) -> pl.DataFrame:
    """A row for each tile count that half of the tissue's slides allow. All rows use the same slides."""
    of_tissue = features.take(rows["slide_id"].to_list())
    available, draws = of_tissue.obs["n_tiles"].to_numpy(), settings.draws
    counts = [
        count
        for count in sorted(set(settings.tile_counts))
        if (available >= count * draws).sum() >= max(_MIN_SLIDES, len(rows) / 2)
    ]
    if not counts:
        raise HistoError(
            f"Most slides have too few tiles for {draws} disjoint draws of {min(settings.tile_counts)}. "
            "Lower `draws` or `tile_counts` in [validation]."
        )
    rng = np.random.default_rng(clock.seed)
    chosen = rng.permutation(np.flatnonzero(available >= counts[-1] * draws))[: settings.max_slides]
    age, donors = rows["age"].to_numpy(), group_numbers(rows)
    learner = Learner(clock.for_tissue(rows["tissue"][0]), len(rows))
    predicted = np.empty((len(counts), len(rows), draws))
    for train, test in splits(slide_folds(rows, clock.folds, clock.seed)):
        model = learner.fit(of_tissue.values[train].astype(np.float64), age[train, None], donors[train])
        for slide in chosen[test[chosen]]:
            tiles = read_tiles(rows["slide_id"][int(slide)])
            for i, count in enumerate(counts):
                drawn = tiles[rng.choice(len(tiles), (draws, count), replace=False)]
                predicted[i, slide] = model.predict(drawn.mean(axis=1, dtype=np.float64))[:, 0]
    table = []
    for count, ratings in zip(counts, predicted[:, chosen], strict=True):
        sd = np.sqrt(ratings.var(axis=1, ddof=1).mean())
        sizes, iccs = (count, len(chosen), draws), (*icc(ratings), *icc(ratings - age[chosen, None]))
        is_precise = bool(sd <= settings.precision_years)
        table.append((rows["tissue"][0], *sizes, *iccs, sd, is_precise, age_kind_of(rows)))
    return pl.DataFrame(table, schema=RELIABILITY_SCHEMA, orient="row")
