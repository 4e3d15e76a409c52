"""Figures of age gaps against telomere length."""

from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.figures.effects import (
    binned_means,
    effects_figure,
    forest,
    forest_height,
    interval,
    quintile_edges,
)

_GAP_EDGES = np.array([-5, -2, 2, 5])
_WITH_N = pl.format("{} (n = {})", "tissue", "n")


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


def draw_telomere_controls(path: Path, controls: pl.DataFrame) -> None:
    shown = controls.sort("r")
    key = (
        "Points: the true clock, filled if q < 0.05. Grey: the middle 95% of clocks fitted on shuffled ages."
    )
    with effects_figure(path, controls, 6.5, forest_height(len(shown)), key) as drawing:
        axes = drawing.subplots()
        rows = np.arange(len(shown))
        axes.hlines(rows, shown["low_shuffled_r"], shown["high_shuffled_r"], color="#cccccc", linewidth=5)
        label = pl.format("{} (n = {})", "tissue", "n")
        forest(axes, shown, label, ("r", "r", "r"), "Partial r of telomere length and age gap")
