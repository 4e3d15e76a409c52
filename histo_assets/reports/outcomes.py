"""Figures of age gaps against pathology, telomeres, methylation and donor factors."""

from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.analyses.factors import BOTH_SEXES
from histo_assets.analyses.methylation import HISTOLOGY
from histo_assets.reports.effects import (
    effects_figure,
    forest,
    forest_height,
    heatmap,
    heatmap_size,
    interval,
    short,
    strongest,
)
from histo_assets.reports.style import GREY, PALETTE

_GAP_EDGES = np.array([-25, -5, -2, 2, 5, 25])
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


def draw_burden(path: Path, effects: pl.DataFrame) -> None:
    units = {
        "pathology_rate": "finding per slide",
        "pathology_count": "finding",
        "comorbidity_count": "disease",
    }
    measures = effects.sort("measure", "tissue").partition_by("measure")
    tissues = effects.select("tissue").unique().sort("tissue")
    with effects_figure(path, effects, 2.6 + 2 * len(measures), forest_height(len(tissues))) as drawing:
        for axes, own in zip(
            drawing.subplots(1, len(measures), sharey=True, squeeze=False)[0], measures, strict=True
        ):
            rows = tissues.join(own, on="tissue", how="left", maintain_order="left")
            forest(
                axes,
                rows,
                pl.col("tissue"),
                interval("years"),
                f"Years of gap per\n{units[own['measure'][0]]}",
            )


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
        quintiles = np.unique(np.quantile(joined["age"].to_numpy(), np.linspace(0, 1, 6)))
        panels = {
            "age": ("Age quintile (median years)", quintiles),
            "gap_adj": ("Age gap bin (median years)", _GAP_EDGES),
        }
        for axes, (name, (label, edges)) in zip(right.subplots(2), panels.items(), strict=True):
            bins = joined.with_columns(bin=np.digitize(joined[name].to_numpy(), edges[1:-1]))
            donors = bins.group_by("bin", "donor_id", maintain_order=True).agg(
                pl.col(name, "telomere_z").mean()
            )
            z = pl.col("telomere_z")
            means = donors.group_by("bin").agg(
                x=pl.col(name).median(), y=z.mean(), margin=1.96 * z.std() / pl.len().sqrt()
            )
            x, y, margin = means.sort("bin").drop("bin").fill_null(0).to_numpy().T
            axes.errorbar(x, y, margin, marker="o", markersize=3)
            axes.set(xlabel=label, ylabel="Telomere length (SD)")


def draw_methylation_agreement(path: Path, effects: pl.DataFrame) -> None:
    with effects_figure(path, effects, *heatmap_size(effects, "clock"), "Dots: q < 0.05.") as drawing:
        heatmap(
            drawing.subplots(),
            effects.sort("clock"),
            "clock",
            "tissue",
            "r",
            "r of methylation and\nhistology gaps",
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
    key = "Bars: 95% intervals. An effect is per case or count; for telomeres, SD of length per SD of gap."
    with effects_figure(
        path, effects, 7.5, forest_height(len(pairs) * (1 + len(clocks)) // 2), key
    ) as drawing:
        axes = drawing.subplots()
        for at, clock in enumerate(clocks):
            own = shown.filter(clock=clock)
            y = np.array([pairs.index(pair) for pair in own["pair"]]) + 0.7 * ((at + 0.5) / len(clocks) - 0.5)
            axes.hlines(y, own["low_sd"], own["high_sd"], color=PALETTE[at], linewidth=1)
            axes.scatter(own["effect_sd"], y, s=10, color=PALETTE[at], label=short(clock))
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(pairs)), [short(pair.replace("_", " "), 60) for pair in pairs])
        axes.set(xlabel="Effect (SD of the clock's gap)", ylim=(len(pairs) - 0.5, -0.5))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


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
            "Age gap (years)",
        )
