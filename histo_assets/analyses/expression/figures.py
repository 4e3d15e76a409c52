"""Figures of gene expression against age and age gaps."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.figures.effects import (
    FOREST_KEY,
    HEATMAP_KEY,
    effects_figure,
    forest,
    forest_height,
    heatmap,
    heatmap_size,
    short,
    strongest,
)
from histo_assets.figures.style import GREY, PALETTE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SETS_SHOWN = 25
_TARGETS = {"age": "Age", "gap_adj": "Age gap"}


def draw_gene_counts(path: Path, counts: pl.DataFrame) -> None:
    key = "Genes with mean ln(1 + CPM) > 1, a change over 0.5% a year and q < 0.05."
    with effects_figure(path, counts, 7.5, forest_height(counts["tissue"].n_unique()), key) as drawing:
        for axes, (target, title) in zip(
            drawing.subplots(1, 2, sharex=True, sharey=True), _TARGETS.items(), strict=True
        ):
            of_target = counts.filter(target=target).sort("tissue", descending=True)
            rows = np.arange(len(of_target))
            axes.barh(rows, of_target["n_up"], color=PALETTE[1])
            axes.barh(rows, -of_target["n_down"], color=PALETTE[0])
            axes.set_yticks(
                rows, [f"{short(tissue)} (n = {n})" for tissue, n in of_target.select("tissue", "n").rows()]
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
    decades = effects.with_columns(decade=10 * pl.col("effect_log"))
    _by_target(path, decades, "decade", "Change in score\n(ln) per decade", has_waterfall=True)


def draw_age_comparison(path: Path, comparison: pl.DataFrame) -> None:
    shown, label = comparison.sort("excess", descending=True), pl.format("{} (n = {})", "tissue", "n")
    key = f"{FOREST_KEY} Crosses: the ratio if the gap meant nothing. The test is of the excess."
    with effects_figure(path, comparison, 8, forest_height(len(shown)), key) as drawing:
        left, right = drawing.subplots(1, 2, sharey=True)
        ratio = ("slope_ratio", "low_ratio", "high_ratio")
        forest(left, shown, label, ratio, "Slope on biological age / slope on age", null=1)
        left.locator_params(axis="x", nbins=5)
        left.scatter(shown["null_ratio"], range(len(shown)), marker="x", s=14, color=GREY, linewidths=0.8)
        forest(right, shown, label, ("excess", "low_excess", "high_excess"), "Excess over the cross")


def draw_gene_correlations(path: Path, correlations: pl.DataFrame) -> None:
    means = (
        correlations.unique(["tissue", "gene_set"])
        .sort("gene_set", "tissue")
        .with_columns(q=pl.lit(None, pl.Float64))
    )
    genes = correlations.with_columns(row=pl.format("{} ({})", "gene", "gene_set"))
    genes = strongest(genes, "row", 40).sort("gene_set", "gene")
    (width, above), (_, below) = heatmap_size(means, "gene_set"), heatmap_size(genes, "row")
    with effects_figure(path, correlations, width + 0.6, above + below, HEATMAP_KEY) as drawing:
        sets, single = drawing.subplots(2, height_ratios=[above, below])
        heatmap(sets, means, "gene_set", "tissue", "set_mean_rho", "Mean rho")
        heatmap(single, genes, "row", "tissue", "rho", "Partial Spearman's rho")
        sets.set_title("Groups against the age gap")
        single.set_title("Genes with the smallest p")


def _by_target(
    path: Path, table: pl.DataFrame, value: str, label: str, *, has_waterfall: bool = False
) -> None:
    panels = {
        title: strongest(panel_rows, "gene_set", _SETS_SHOWN)
        for target, title in _TARGETS.items()
        if len(panel_rows := table.filter(target=target))
    }
    widths, heights = zip(
        *(heatmap_size(panel_rows, "gene_set") for panel_rows in panels.values()), strict=True
    )
    ratios = [*heights, *[forest_height(min(table["gene_set"].n_unique(), _SETS_SHOWN))] * has_waterfall]
    with effects_figure(path, table, max(widths) + 0.6, sum(ratios), HEATMAP_KEY) as drawing:
        parts = drawing.subfigures(len(ratios), height_ratios=ratios, squeeze=False)[:, 0]
        for part, (title, panel_rows) in zip(parts, panels.items(), strict=False):
            heatmap(axes := part.subplots(), panel_rows, "gene_set", "tissue", value, label)
            axes.set_title(title)
        if has_waterfall:
            _waterfall(parts[-1].subplots(), table)


def _waterfall(axes: Axes, effects: pl.DataFrame) -> None:
    means = effects.pivot("target", index="gene_set", values="decade", aggregate_function="mean").fill_null(0)
    shown = means.sort(pl.col("age").abs(), "gene_set").tail(_SETS_SHOWN).sort("age", "gene_set")
    rows = np.arange(len(shown))
    axes.barh(rows + 0.2, shown["age"], 0.4, color=PALETTE[3], label="Age")
    axes.barh(rows - 0.2, shown["age_bio"], 0.4, color=PALETTE[0], label="Biological age")
    axes.set_yticks(rows, [short(name) for name in shown["gene_set"]])
    axes.set(
        title="Mean over tissues", xlabel="Change in score (ln) per decade", ylim=(-0.6, len(rows) - 0.4)
    )
    axes.legend(loc="lower right")
