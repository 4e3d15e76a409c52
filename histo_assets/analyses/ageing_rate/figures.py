"""Each tissue's rate of change along age."""

from pathlib import Path

import polars as pl

from histo_assets.figures.effects import effects_figure
from histo_assets.figures.style import PALETTE, clipped

_COLUMNS = 4


def draw_rates(path: Path, rates: pl.DataFrame) -> None:
    tissues = rates.sort("tissue", "from_age").partition_by("tissue")
    n_columns = min(_COLUMNS, len(tissues))
    n_rows = -(-len(tissues) // n_columns)
    key = "Bands: 95% bootstrap intervals. Orange: clearly faster than at the tissue's other ages."
    with effects_figure(path, rates, max(4.5, 2 * n_columns), 0.8 + 1.6 * n_rows, key) as drawing:
        for at, rows in enumerate(tissues):
            axes, edges = (
                drawing.add_subplot(n_rows, n_columns, at + 1),
                [*rows["from_age"], rows["to_age"][-1]],
            )
            axes.stairs(
                rows["rate_high"],
                edges,
                baseline=rows["rate_low"].to_numpy(),
                fill=True,
                color=PALETTE[0],
                alpha=0.2,
            )
            colours = [PALETTE[is_burst] for is_burst in rows["is_burst"]]
            axes.hlines(rows["rate"], edges[:-1], edges[1:], colors=colours)
            axes.set_title(clipped(rows["tissue"][0], 30), size=8)
            axes.set(ylim=(0, None), xlabel="Age (years)")
            if not at % n_columns:
                axes.set_ylabel(f"SD per {rows['per_years'][0]:g} years")
