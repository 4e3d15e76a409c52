"""Figures of histology's age gaps against methylation's."""

from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.analyses.methylation.comparison import HISTOLOGY
from histo_assets.figures.effects import (
    FOREST_KEY,
    HEATMAP_KEY,
    SIGNIFICANT_Q,
    effects_figure,
    forest_height,
    heatmap,
    heatmap_size,
    short,
    strongest,
)
from histo_assets.figures.style import GREY, PALETTE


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
            of_clock = shown.filter(clock=clock)
            y = np.array([pairs.index(pair) for pair in of_clock["pair"]]) + 0.7 * (
                (at + 0.5) / len(clocks) - 0.5
            )
            axes.hlines(y, of_clock["low_sd"], of_clock["high_sd"], color=PALETTE[at], linewidth=1)
            fills = np.where(
                (of_clock["q"] < SIGNIFICANT_Q).fill_null(value=False), PALETTE[at], "white"
            ).tolist()
            look: dict = {"s": 12, "marker": "osD^v"[at], "edgecolors": PALETTE[at], "zorder": 3}
            axes.scatter(of_clock["effect_sd"], y, c=fills, **look)
            axes.scatter([], [], c=PALETTE[at], label=short(clock), **look)
        for row in range(0, len(pairs), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(pairs)), [short(pair, 60) for pair in pairs])
        axes.set(xlabel="Effect (SD of the clock's gap)", ylim=(len(pairs) - 0.5, -0.5))
        axes.legend(title="Clock", loc="upper left", bbox_to_anchor=(1, 1))
