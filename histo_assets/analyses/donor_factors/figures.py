"""Age gaps against donor factors, as a figure."""

from pathlib import Path

import polars as pl

from histo_assets.analyses.donor_factors.effects import BOTH_SEXES
from histo_assets.figures.effects import (
    effects_figure,
    forest,
    forest_height,
    interval,
)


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
