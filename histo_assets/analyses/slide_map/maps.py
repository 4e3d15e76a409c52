"""Two-dimensional maps of slides or donors: PCA, neighbours and UMAP."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.analyses.donor_factors.matrix import core_factors, factors_of
from histo_assets.stats.linear_algebra import z_scores
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import associate

if TYPE_CHECKING:
    from anndata import AnnData

MIN_POINTS = 5
_COMPONENTS, _NEIGHBOURS = 50, 15


def neighbour_graph(values: np.ndarray) -> AnnData:
    import scanpy as sc

    data = sc.AnnData(values.astype(np.float32))
    components = min(_COMPONENTS, *values.shape)
    sc.pp.pca(data, n_comps=components, svd_solver="arpack" if components < min(values.shape) else "full")
    # Exact search. From 8,192 points scanpy would turn to pynndescent, whose sparse arrays it cannot read.
    sc.pp.neighbors(
        data, n_neighbors=min(_NEIGHBOURS, len(values) - 1), use_rep="X_pca", transformer="sklearn"
    )
    return data


def embed(values: np.ndarray) -> AnnData | None:
    """`X_pca` and `X_umap` in `obsm`, and the neighbour graph. None if there is too little to map."""
    if len(values) < MIN_POINTS or values.shape[1] < 2:
        return None
    import scanpy as sc

    data = neighbour_graph(values)
    # The spectral start is not repeatable where the graph falls apart, as tissues make it do.
    sc.tl.umap(data, min_dist=0.5, spread=1.0, init_pos=np.ascontiguousarray(data.obsm["X_pca"][:, :2]))
    return data


def map_slides(features: np.ndarray) -> AnnData | None:
    return embed(z_scores(features))


def component_correlations(slides: pl.DataFrame, scores: np.ndarray) -> pl.DataFrame:
    """Each component against age, sex and the like, within tissue."""
    # With slides for keys, as ischemic time can differ between a donor's slides.
    factors = factors_of(core_factors(slides.with_columns(donor_id="slide_id")), slides["slide_id"].to_list())
    tables = [
        associate(slides, scores, column, ["tissue"])
        .with_row_index("component", 1)
        .with_columns(variable=pl.lit(name))
        for factor in factors
        for name, column in zip(
            [f"{factor.name}: {level}" for level in factor.levels] or [factor.name],
            factor.values.T,
            strict=True,
        )
    ]
    return with_q(pl.concat(tables)).select("variable", "component", "r", "p", "q", "n")
