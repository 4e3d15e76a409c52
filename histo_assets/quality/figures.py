"""What was measured on each slide, as a figure."""

from typing import BinaryIO

import numpy as np
import polars as pl

from histo_assets.figures.style import figure

QUALITY_MEASURES = {
    "tissue_area_mm2": ("Tissue area (mm²)", 1),
    "n_tiles": ("Tiles", 1),
    "blurred_share": ("Blurred tiles (%)", 100),
    "ink_share": ("Pen ink (%)", 100),
}


def draw_quality(measures: pl.DataFrame, path: BinaryIO) -> None:
    """A histogram of each column, which is one of `QUALITY_MEASURES`."""
    with figure(path, 8, 1.8) as drawing:
        panels = drawing.subplots(1, measures.width, squeeze=False)[0]
        for axes, values in zip(panels, measures, strict=True):
            label, factor = QUALITY_MEASURES[values.name]
            scaled = factor * values.drop_nulls().drop_nans().to_numpy()
            top = max(scaled.max(initial=0), 0.05 * factor)
            axes.stairs(
                *np.histogram(scaled, min(25, int(top) + 1) if values.dtype.is_integer() else 25, (0, top)),
                fill=True,
            )
            axes.locator_params("y", integer=True, nbins=4)
            axes.locator_params("x", nbins=3)
            axes.set_xlabel(label)
        panels[0].set_ylabel("Slides")
