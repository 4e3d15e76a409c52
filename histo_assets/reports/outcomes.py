"""Figures of age gaps against pathology, telomeres, methylation and donor factors."""

from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.analyses.factors import BOTH_SEXES
from histo_assets.analyses.methylation import HISTOLOGY
from histo_assets.reports.effects import (
    FOREST_KEY,
    HEATMAP_KEY,
    SIGNIFICANT_Q,
    binned_means,
    effects_figure,
    forest,
    forest_height,
    heatmap,
    heatmap_size,
    interval,
    quintile_edges,
    short,
    strongest,
)
from histo_assets.reports.style import GREY, PALETTE

_GAP_EDGES = np.array([-5, -2, 2, 5])
_WITH_N = pl.format("{} (n = {})", "tissue", "n")


def draw_pathology(path: Path, effects: pl.DataFrame, gaps: pl.DataFrame, pathology: pl.DataFrame) -> None:
    ranked = effects.sort("p")
    shown = ranked.head(30).sort("effect_years", descending=True)
    height = forest_height(len(shown))
    with effects_figure(path, effects, 7.5, height + 2) as drawing:
        above, below = drawing.subfigures(2, height_ratios=[height, 2.2], squeeze=False).flat
        label = pl.format("{}: {} ({} cases)", "tissue", "category", "n_cases")
        forest(
            above.subplots(),
            shown,
            label,
            interval("years"),
            "Age gap, with the finding minus without (years)",
        )
        pairs = ranked.head(4).select("tissue", "category").rows()
        panels = below.subplots(1, len(pairs), sharey=True, squeeze=False)[0]
        for axes, (tissue, category) in zip(panels, pairs, strict=True):
            rows = gaps.filter(tissue=tissue).join(pathology, on="slide_id", how="semi")
            cases = pathology.filter(category=category)
            groups = [
                rows.join(cases, on="slide_id", how=how)["gap_adj"].to_numpy() for how in ("anti", "semi")
            ]
            axes.boxplot(groups, tick_labels=["absent", "present"], widths=0.6, flierprops={"markersize": 2})
            axes.set_title(f"{short(tissue, 26)}\n{short(category, 26)}", fontsize=8)
        panels[0].set_ylabel("Age gap (years)")


def draw_burden(path: Path, effects: pl.DataFrame, donors: pl.DataFrame) -> None:
    """`donors` has each one's systemic gap, with a `value` for each `measure`."""
    units = {
        "pathology_rate": ("finding per slide", "Findings per slide"),
        "pathology_count": ("finding", "Findings in the body"),
        "comorbidity_count": ("disease", "Diseases"),
    }
    measures = effects.sort("measure", "tissue").partition_by("measure")
    tissues = effects.select("tissue").unique().sort("tissue")
    height, key = forest_height(len(tissues)), f"{FOREST_KEY} Below: donors in up to five bins."
    with effects_figure(path, effects, 2.6 + 2 * len(measures), height + 2, key) as drawing:
        grid = drawing.subplots(
            2, len(measures), sharey="row", squeeze=False, height_ratios=[height - 0.8, 1.4]
        )
        for (above, below), own in zip(grid.T, measures, strict=True):
            unit, label = units[measure := own["measure"][0]]
            rows = tissues.join(own, on="tissue", how="left", maintain_order="left")
            forest(above, rows, pl.col("tissue"), interval("years"), f"Years of gap per\n{unit}")
            known = donors.filter(measure=measure).drop_nulls("value")
            binned_means(below, known, "value", "gap_adj", quintile_edges(known["value"]))
            below.set_xlabel(label)
        grid[1, 0].set_ylabel("Systemic age gap (years)")


def draw_telomeres(path: Path, effects: pl.DataFrame, joined: pl.DataFrame) -> None:
    """`joined` is the gaps with `telomere_z`."""
    height = max(forest_height(len(effects)), 4)
    with effects_figure(path, effects, 8, height) as drawing:
        left, right = drawing.subfigures(1, 2, width_ratios=[2, 1], squeeze=False).flat
        forest(
            left.subplots(),
            effects.sort("effect_sd"),
            _WITH_N,
            interval("sd"),
            "Telomere length (SD) per year of gap",
        )
        panels = {
            "age": ("Age quintile (median years)", quintile_edges(joined["age"])),
            "gap_adj": ("Age gap bin (median years)", _GAP_EDGES),
        }
        for axes, (name, (label, edges)) in zip(right.subplots(2), panels.items(), strict=True):
            binned_means(axes, joined, name, "telomere_z", edges)
            axes.set(xlabel=label, ylabel="Telomere length (SD)")


def draw_methylation_agreement(path: Path, effects: pl.DataFrame) -> None:
    with effects_figure(path, effects, *heatmap_size(effects, "clock"), HEATMAP_KEY) as drawing:
        heatmap(
            drawing.subplots(),
            effects.sort("clock"),
            "clock",
            "tissue",
            "r",
            "Partial r with the\nhistology gap",
        )


def draw_methylation_outcomes(path: Path, effects: pl.DataFrame) -> None:
    shown = strongest(effects.with_columns(pair=pl.format("{}: {}", "tissue", "outcome")), "pair", 20)
    pairs = shown["pair"].unique(maintain_order=True).to_list()
    clocks = [
        HISTOLOGY,
        *strongest(shown.filter(pl.col("clock") != HISTOLOGY), "clock", 4)["clock"].unique(
            maintain_order=True
        ),
    ]
    key = f"{FOREST_KEY} An effect is per case or count; for telomeres, SD of length per SD of gap."
    with effects_figure(
        path, effects, 7.5, forest_height(len(pairs) * (1 + len(clocks)) // 2), key
    ) as drawing:
        axes = drawing.subplots()
        for at, clock in enumerate(clocks):
            own = shown.filter(clock=clock)
            y = np.array([pairs.index(pair) for pair in own["pair"]]) + 0.7 * ((at + 0.5) / len(clocks) - 0.5)
            axes.hlines(y, own["low_sd"], own["high_sd"], color=PALETTE[at], linewidth=1)
            fills = np.where((own["q"] < SIGNIFICANT_Q).fill_null(value=False), PALETTE[at], "white").tolist()
            look: dict = {"s": 12, "marker": "osD^v"[at], "edgecolors": PALETTE[at], "zorder": 3}
            axes.scatter(own["effect_sd"], y, c=fills, **look)
            axes.scatter([], [], c=PALETTE[at], label=short(clock), **look)
        for row in range(0, len(pairs), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(pairs)), [short(pair, 60) for pair in pairs])
        axes.set(xlabel="Effect (SD of the clock's gap)", ylim=(len(pairs) - 0.5, -0.5))
        axes.legend(title="Clock", loc="upper left", bbox_to_anchor=(1, 1))


def draw_factors(path: Path, effects: pl.DataFrame) -> None:
    """The 20 surest effects each way, in both sexes together."""
    ranked = effects.filter(sex=BOTH_SEXES).sort("p")
    shown = pl.concat(
        ranked.filter(side).head(20) for side in (pl.col("effect_years") > 0, pl.col("effect_years") <= 0)
    )
    with effects_figure(path, effects, 7.5, forest_height(len(shown))) as drawing:
        label = pl.concat_str(
            pl.format("{}: {}", "tissue", "label"), pl.format(" ({} cases)", "n_cases"), ignore_nulls=True
        )
        forest(
            drawing.subplots(),
            shown.sort("effect_years", descending=True),
            label,
            interval("years"),
            "Age gap, with minus without or per SD (years)",
        )
