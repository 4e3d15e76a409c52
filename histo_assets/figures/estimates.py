"""A forest plot that needs nothing but a table's first rows."""

from collections.abc import Sequence
from typing import BinaryIO

import polars as pl

from histo_assets.figures.cells import interval_of
from histo_assets.figures.effects import FOREST_KEY, ROW_INCHES, caveats, forest
from histo_assets.figures.style import figure

_MOST_ROWS = 30


def draw_estimates(
    table: pl.DataFrame, labels: Sequence[str], estimate: str, axis: str, path: BinaryIO
) -> None:
    rows = table.head(_MOST_ROWS).sort(estimate, descending=True, nulls_last=True, maintain_order=True)
    low, high = interval_of(estimate, table.columns)
    key = FOREST_KEY
    if "q" not in table.columns:
        rows, key = rows.with_columns(q=0.0), "Bars: 95% intervals."
    if len(rows) < len(table):
        key += f" The table's first {len(rows)} rows."
    label = pl.concat_str(labels, separator=": ", ignore_nulls=True)
    if "beats_null" in rows.columns and not rows["beats_null"].all():
        label, key = pl.when("beats_null").then(label).otherwise(label + " \u2020"), f"{key} {WEAK_MODEL}"
    note = f"{key} {caveats(table)}"
    with figure(path, 7.5, 0.9 + ROW_INCHES * max(3, len(rows)), note) as drawing:
        forest(drawing.subplots(), rows, label, (estimate, low, high), axis)


WEAK_MODEL = "\u2020 The blood model is no better than its null."
