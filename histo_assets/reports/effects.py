"""The two charts that tables of effects share: forest plots and heatmaps."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.clocks.cohorts import age_caveat
from histo_assets.reports.style import DIVERGING, GREY, PALETTE, SEQUENTIAL, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIGNIFICANT_Q = 0.05
ROW_INCHES = 0.17
FOREST_KEY = "Bars: 95% intervals. Filled points and dots: q < 0.05."


@contextmanager
def effects_figure(
    path: Path, table: pl.DataFrame, width: float, height: float, key: str = FOREST_KEY
) -> Iterator["Figure"]:
    """A figure whose footnote says when ages were not exact."""
    caveat = age_caveat("+".join(table["age_kind"].drop_nulls().unique()))
    with figure(path, width, height, textwrap.fill(f"{key} {caveat or ''}", int(17 * width))) as drawing:
        yield drawing


def draw_nothing(path: Path, reason: str) -> None:
    with figure(path, 4, 1) as drawing:
        drawing.text(0.5, 0.5, reason, ha="center", color=GREY)


def short(label: str, width: int = 42) -> str:
    """The middle goes, since long names often differ only at their ends."""
    return label if len(label) <= width else f"{label[: width // 2]}\u2026{label[1 - width // 2 :]}"


def forest(
    axes: "Axes",
    effects: pl.DataFrame,
    label: pl.Expr,
    columns: tuple[str, str, str],
    xlabel: str,
    null: float = 0,
) -> None:
    """A row for each effect, first on top. `columns` are the estimate and its interval's ends."""
    estimate, low, high = (effects[name].to_numpy() for name in columns)
    rows, is_found = np.arange(len(effects)), (effects["q"] < SIGNIFICANT_Q).fill_null(value=False).to_numpy()
    colours = np.where(estimate > null, PALETTE[1], PALETTE[0])
    axes.axvline(null, color=GREY, linewidth=0.6)
    axes.hlines(rows, low, high, colors=colours.tolist(), linewidth=1)
    axes.scatter(
        estimate,
        rows,
        s=16,
        c=np.where(is_found, colours, "white").tolist(),
        edgecolors=colours.tolist(),
        zorder=3,
    )
    axes.set_yticks(rows, [short(text, 64) for text in effects.select(label).to_series()])
    axes.set(xlabel=xlabel, ylim=(len(rows) - 0.4, -0.6))


def interval(unit: str) -> tuple[str, str, str]:
    return f"effect_{unit}", f"low_{unit}", f"high_{unit}"


def heatmap(
    axes: "Axes",
    effects: pl.DataFrame,
    row: str,
    column: str,
    value: str,
    label: str,
    *,
    is_signed: bool = True,
) -> None:
    """Rows in order of first appearance, columns sorted. A grey cell was not tested."""
    from matplotlib.colors import Normalize, PowerNorm

    rows, columns = effects[row].unique(maintain_order=True).to_list(), sorted(effects[column].unique())
    y = effects[row].replace_strict(rows, range(len(rows))).to_numpy()
    x = effects[column].replace_strict(columns, range(len(columns))).to_numpy()
    cells = np.full((len(rows), len(columns)), np.nan)
    cells[y, x] = effects[value].to_numpy()
    limit = np.abs(np.nan_to_num(cells)).max() or 1
    axes.set_facecolor("#cccccc")
    image = axes.imshow(
        cells,
        cmap=DIVERGING if is_signed else SEQUENTIAL,
        # On a root scale, small shares stay visible beside age's.
        norm=Normalize(-limit, limit) if is_signed else PowerNorm(0.5, 0, limit, clip=True),
        aspect="auto",
        interpolation="none",
    )
    is_found = (effects["q"] < SIGNIFICANT_Q).fill_null(value=False).to_numpy()
    axes.scatter(x[is_found], y[is_found], s=7, c="black", edgecolors="white", linewidths=0.4)
    axes.set_yticks(range(len(rows)), [short(name) for name in rows])
    axes.set_xticks(range(len(columns)), [short(name) for name in columns], rotation=90)
    axes.figure.colorbar(image, ax=axes, label=label, shrink=min(1, 14 / len(rows)))


def strongest(effects: pl.DataFrame, column: str, count: int) -> pl.DataFrame:
    """All rows of the `count` values of `column` with the smallest p-values, best first."""
    ranked = effects.sort("p", nulls_last=True, maintain_order=True)
    return ranked.filter(
        pl.col(column).is_in(ranked[column].unique(maintain_order=True).head(count).to_list())
    )


def heatmap_size(effects: pl.DataFrame, row: str, column: str = "tissue") -> tuple[float, float]:
    """With room for long labels on both axes."""
    longest = min(42, max(map(len, effects[column])))
    return 4.2 + ROW_INCHES * effects[column].n_unique(), 0.8 + 0.065 * longest + ROW_INCHES * max(
        10, effects[row].n_unique()
    )


def forest_height(rows: int) -> float:
    return 1.2 + ROW_INCHES * max(rows, 6)
