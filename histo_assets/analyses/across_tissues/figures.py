"""Figures of how a donor's tissues relate to each other."""

from pathlib import Path

import polars as pl

from histo_assets.analyses.slide_map.figures import scatter_map
from histo_assets.figures.effects import (
    HEATMAP_KEY,
    effects_figure,
    forest_height,
    heatmap,
    heatmap_size,
    short,
)


def draw_gap_correlations(path: Path, pairs: pl.DataFrame) -> None:
    both = pl.concat([pairs, pairs.with_columns(tissue="other_tissue", other_tissue="tissue")]).sort(
        "other_tissue"
    )
    with effects_figure(path, pairs, *heatmap_size(both, "other_tissue"), HEATMAP_KEY) as drawing:
        heatmap(drawing.subplots(), both, "other_tissue", "tissue", "r", "Partial r of age gaps")


def draw_outliers(path: Path, outliers: pl.DataFrame) -> None:
    counts = outliers["dominant_tissue"].value_counts().sort("count", "dominant_tissue")
    is_mapped = outliers["umap_1"].count() > 0
    height = forest_height(len(counts))
    with effects_figure(
        path, outliers, 8, height + 3.5 * is_mapped, "Donors with an outlying age gap."
    ) as drawing:
        parts = drawing.subfigures(
            1 + is_mapped, height_ratios=[height, 3.5][: 1 + is_mapped], squeeze=False
        )[:, 0]
        axes = parts[0].subplots()
        axes.barh(
            range(len(counts)),
            counts["count"],
            tick_label=[short(name) for name in counts["dominant_tissue"]],
        )
        axes.locator_params(axis="x", integer=True)
        axes.margins(y=0.01)
        axes.set_xlabel("Donors, by their most outlying tissue")
        if is_mapped:
            left, right = parts[1].subplots(1, 2)
            scatter_map(left, outliers, "umap", "dominant_tissue", "Most outlying tissue")
            scatter_map(right, outliers, "umap", "n_outlying", "Number of outlying tissues")
