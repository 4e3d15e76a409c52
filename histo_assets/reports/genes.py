"""Figures of gene expression against age and age gaps."""

from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.reports.effects import (
    FOREST_KEY,
    effects_figure,
    forest,
    forest_height,
    heatmap,
    heatmap_size,
    short,
    strongest,
)
from histo_assets.reports.style import GREY, PALETTE

_TARGETS = {"age": "Age", "gap_adj": "Age gap"}


def draw_gene_counts(path: Path, counts: pl.DataFrame) -> None:
    key = "Genes with mean ln(1 + CPM) > 1, a change over 0.5% a year and q < 0.05."
    with effects_figure(path, counts, 7.5, forest_height(counts["tissue"].n_unique()), key) as drawing:
        for axes, (target, title) in zip(drawing.subplots(1, 2, sharey=True), _TARGETS.items(), strict=True):
            own = counts.filter(target=target).sort("tissue", descending=True)
            rows = np.arange(len(own))
            axes.barh(rows, own["n_up"], color=PALETTE[1])
            axes.barh(rows, -own["n_down"], color=PALETTE[0])
            axes.set_yticks(
                rows, [f"{short(tissue)} (n = {n})" for tissue, n in own.select("tissue", "n").rows()]
            )
            axes.locator_params(axis="x", integer=True, nbins=5)
            axes.xaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
            axes.set(title=title, xlabel="Genes down (blue) and up (orange)")


def draw_enrichment(path: Path, enrichment: pl.DataFrame) -> None:
    """Each cell is the surer of the two directions: enriched among rising genes, or among falling ones."""
    size = pl.col("odds_ratio").log(2).clip(lower_bound=0)
    signed = enrichment.with_columns(signed=pl.when(direction="up").then(size).otherwise(-size))
    best = signed.sort("p", maintain_order=True).unique(
        ["tissue", "target", "gene_set"], keep="first", maintain_order=True
    )
    _by_target(path, best, "signed", "log2 odds ratio\n(below 0: falling genes)")


def draw_signatures(path: Path, effects: pl.DataFrame) -> None:
    _by_target(
        path, effects.with_columns(decade=10 * pl.col("effect_log")), "decade", "Score (log) per decade"
    )


def draw_age_comparison(path: Path, comparison: pl.DataFrame) -> None:
    shown = comparison.sort("slope_ratio", descending=True)
    key = f"{FOREST_KEY} Crosses: the ratio if the gap meant nothing."
    with effects_figure(path, comparison, 6.5, forest_height(len(shown)), key) as drawing:
        axes = drawing.subplots()
        xlabel = "Slope on biological age / slope on age"
        forest(
            axes,
            shown,
            pl.format("{} (n = {})", "tissue", "n"),
            ("slope_ratio", "low_ratio", "high_ratio"),
            xlabel,
            null=1,
        )
        axes.scatter(shown["null_ratio"], range(len(shown)), marker="x", s=14, color=GREY, linewidths=0.8)


def _by_target(path: Path, table: pl.DataFrame, value: str, label: str) -> None:
    panels = {
        title: strongest(own, "gene_set", 25)
        for target, title in _TARGETS.items()
        if len(own := table.filter(target=target))
    }
    widths, heights = zip(*(heatmap_size(own, "gene_set") for own in panels.values()), strict=True)
    with effects_figure(
        path, table, max(widths) + 0.6, sum(heights), "Dots: q < 0.05. Grey: not tested."
    ) as drawing:
        grid = drawing.subplots(len(panels), squeeze=False)[:, 0]
        for axes, (title, own) in zip(grid, panels.items(), strict=True):
            heatmap(axes, own, "gene_set", "tissue", value, label)
            axes.set_title(title)
