"""Figures of a study's donors and of its slides' quality."""

from typing import BinaryIO

import numpy as np
import polars as pl

from histo_assets.figures.style import GREY, PALETTE, figure

_SEXES = {"female": PALETTE[3], "male": PALETTE[0], "unknown": GREY}


def draw_ages(bands: pl.DataFrame, path: BinaryIO) -> None:
    """`bands` has `age_band` and `n_donors`, and may split them by `sex`."""
    labels = bands["age_band"].unique(maintain_order=True).to_list()
    groups = bands.sort("sex").partition_by("sex") if "sex" in bands.columns else [bands]
    with figure(path, 7.5, 2.1) as drawing:
        axes, width = drawing.subplots(), 0.8 / len(groups)
        for at, group in enumerate(groups):
            sex = group["sex"][0] if "sex" in group.columns else None
            x = np.array([labels.index(label) for label in group["age_band"]]) - 0.4 + (at + 0.5) * width
            bars = axes.bar(x, group["n_donors"], width, color=_SEXES.get(sex or "", PALETTE[0]), label=sex)
            axes.bar_label(bars, fmt="{:,.0f}", fontsize=7, padding=1)
        axes.set_xticks(range(len(labels)), labels)
        axes.locator_params("y", integer=True, nbins=5)
        axes.margins(y=0.12)
        axes.set(xlabel="Age (years)", ylabel="Donors")
        if "sex" in bands.columns:
            axes.legend(title="Sex", loc="upper left", bbox_to_anchor=(1, 1))
