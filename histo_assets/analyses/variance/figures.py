"""The variance that each donor factor explains, as a figure."""

from pathlib import Path

import polars as pl

from histo_assets.figures.effects import HEATMAP_KEY, effects_figure, heatmap, heatmap_size


def draw_variance(path: Path, table: pl.DataFrame) -> None:
    ranked = table.with_columns(mean=pl.col("percent").mean().over("label")).sort(
        "mean", "label", descending=True, nulls_last=True
    )
    shown = ranked.filter(
        pl.col("label").is_in(ranked["label"].unique(maintain_order=True).head(30).to_list())
    )
    mark = pl.when("has_few_donors").then(pl.lit("*")).otherwise(pl.lit(""))
    total = pl.col("model_percent").round(1).cast(pl.String).fill_null("?")
    shown = shown.with_columns(tissue=pl.format("{} ({}%){}", "tissue", total, mark))
    key = f"{HEATMAP_KEY} Colour is on a root scale. In brackets: all factors together."
    key += " *Few donors for so many factors." * table["has_few_donors"].any()
    with effects_figure(path, table, *heatmap_size(shown, "label"), key) as drawing:
        heatmap(
            drawing.subplots(), shown, "label", "tissue", "percent", "Variance explained (%)", is_signed=False
        )
