"""Choose a graph network on inner donors, and test it beside ridge on donors that neither has seen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.tissues import COHORT_COLUMNS
from histo_assets.errors import HistoError
from histo_assets.graph_networks.network import Architecture, GraphNetwork, Graphs, Training, train_network
from histo_assets.stats.folds import group_numbers, slide_folds
from histo_assets.stats.metrics import accuracy
from histo_assets.stats.paired import paired_errors
from histo_assets.stats.ridge import alpha_grid, fit_ridge

_FOLDS = 5
NETWORK, RIDGE, MEAN = "graph_network", "ridge", "mean_age"


@dataclass(frozen=True)
class GraphFit:
    network: GraphNetwork
    architecture: Architecture
    grid: pl.DataFrame
    predictions: pl.DataFrame
    """A row for each held-out slide and model."""
    metrics: pl.DataFrame
    attention: pl.DataFrame


def fit_organ(
    graphs: Graphs,
    slide_means: np.ndarray,
    rows: pl.DataFrame,
    grid: Sequence[Architecture],
    training: Training,
) -> GraphFit:
    age, donors = rows["age"].to_numpy(), group_numbers(rows)
    folds = slide_folds(rows, _FOLDS, training.seed)
    test, choosing, inner, train = map(np.flatnonzero, (folds == 0, folds == 1, folds > 1, folds > 0))
    if min(len(set(donors[part])) for part in (test, choosing, inner)) < 2 or not np.ptp(age[test]):
        raise HistoError("too few donors, or too few ages, to split for training, selection and testing")

    def selection_error(architecture: Architecture) -> float:
        network = train_network(graphs, inner, age, architecture, training)
        predicted = [years for years, _ in network.predict(graphs, choosing)]
        return float(np.abs(predicted - age[choosing]).mean())

    errors = [selection_error(architecture) for architecture in grid]
    best = grid[int(np.argmin(np.nan_to_num(errors, nan=np.inf)))]
    network = train_network(graphs, train, age, best, training)
    from_graphs, attention = zip(*network.predict(graphs, test), strict=True)
    if not np.isfinite(from_graphs).all():
        raise HistoError("The graph network diverged. Set a lower learning_rate under [models.graph].")
    design = slide_means.astype(np.float64)
    ridge = fit_ridge(design[train], age[train, None], donors[train], alpha_grid(len(train), "stable"))
    predicted = {
        RIDGE: ridge.predict(design[test])[:, 0],
        NETWORK: np.array(from_graphs),
        MEAN: np.full(len(test), age[train].mean()),
    }
    held_out = rows[test].select(COHORT_COLUMNS)
    _, test_donors = np.unique(donors[test], return_inverse=True)
    scores = pl.DataFrame(
        [accuracy(age[test], ages, test_donors, training.seed) for ages in predicted.values()]
    )
    metrics = (
        paired_errors(held_out, predicted, training.seed)
        .hstack(scores.select("r2", "pearson_r").fill_nan(None))
        .with_columns(
            pl.when(pl.col("model") != MEAN).then("pearson_r").alias("pearson_r"),
            age_kind=pl.lit(age_kind_of(rows)),
        )
    )
    maps = (
        pl.DataFrame(graphs(row).coords, ["x", "y"], orient="row").select(
            pl.lit(slide_id).alias("slide_id"), "x", "y", pl.Series("attention", shares)
        )
        for row, slide_id, shares in zip(test.tolist(), held_out["slide_id"], attention, strict=True)
    )
    return GraphFit(
        network,
        best,
        pl.DataFrame(map(asdict, grid)).with_columns(selection_mae_years=pl.Series(errors)),
        pl.concat(
            held_out.with_columns(model=pl.lit(name), predicted_age=ages) for name, ages in predicted.items()
        ),
        metrics,
        pl.concat(maps),
    )
