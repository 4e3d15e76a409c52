"""The two charts that tables of effects share: forest plots and heatmaps."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_caveat, age_kind_of
from histo_assets.figures.style import DIVERGING, GREY, PALETTE, SEQUENTIAL, clipped, figure
from histo_assets.verdicts import MARK, MARK_KEY, findings_first, holds

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIGNIFICANT_Q = 0.05
ROW_INCHES = 0.17
_COLUMNS_WITH_NUMBERS, _MIN_BIN_DONORS = 5, 10
FOREST_KEY = "Bars: 95% intervals. Filled points: q < 0.05."
HEATMAP_KEY = "Dots: q < 0.05. Grey: not tested."


@contextmanager
def effects_figure(
    path: Path, table: pl.DataFrame, width: float, height: float, key: str = FOREST_KEY
) -> Iterator[Figure]:
    """A figure with `caveats` in its footnote."""
    with figure(path, width, height, textwrap.fill(f"{key} {caveats(table)}", int(17 * width))) as drawing:
        yield drawing


def caveats(table: pl.DataFrame) -> str:
    """That some rows are no findings, and that ages were not exact."""
    return " ".join(filter(None, [None if holds(table).all() else MARK_KEY, age_caveat(age_kind_of(table))]))


def draw_nothing(path: Path, reason: str) -> None:
    with figure(path, 4, 1) as drawing:
        drawing.text(0.5, 0.5, reason, ha="center", color=GREY)


def short(label: str, width: int = 42) -> str:
    return clipped(label.replace("_", " "), width)


def forest(
    axes: Axes,
    effects: pl.DataFrame,
    label: pl.Expr,
    columns: tuple[str, str, str],
    xlabel: str,
    null: float = 0,
) -> None:
    """A row for each effect, first on top. `columns` are the estimate and its interval's ends."""
    estimate, low, high = (effects[name].to_numpy() for name in columns)
    rows, is_found = np.arange(len(effects)), (effects["q"] < SIGNIFICANT_Q).fill_null(value=False).to_numpy()
    colours = np.where(holds(effects), np.where(estimate > null, PALETTE[1], PALETTE[0]), GREY)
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
    labels = zip(effects.select(label).to_series(), holds(effects), strict=True)
    axes.set_yticks(rows, [short(text, 64) + f" {MARK}" * (not counts) for text, counts in labels])
    axes.set(xlabel=xlabel, ylim=(len(rows) - 0.4, -0.6))


def interval(unit: str) -> tuple[str, str, str]:
    return f"effect_{unit}", f"low_{unit}", f"high_{unit}"


def heatmap(
    axes: Axes,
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
    from matplotlib.ticker import MaxNLocator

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
    is_doubted = ~holds(effects).to_numpy()
    axes.scatter(x[is_doubted] + 0.35, y[is_doubted], s=30, c="black", marker=r"$\dagger$", linewidths=0)
    if len(columns) <= _COLUMNS_WITH_NUMBERS:
        for at in np.flatnonzero(np.isfinite(cells[y, x])):
            cell = cells[y[at], x[at]]
            is_dark = np.dot(image.cmap(image.norm(cell))[:3], [0.3, 0.59, 0.11]) < 0.5
            text = f"{cell:z.{1 if limit >= 10 else 2}f}" + " \u2022" * int(is_found[at])
            axes.text(x[at], y[at], text, ha="center", va="center", size=7, color="w" if is_dark else "k")
    else:
        axes.scatter(x[is_found], y[is_found], s=10, c="black", edgecolors="white", linewidths=0.6)
    axes.set_yticks(range(len(rows)), [short(name) for name in rows])
    labels = [short(name, 48) for name in columns]
    axes.set_xticks(range(len(columns)), labels, rotation=45, ha="right", rotation_mode="anchor")
    bar = axes.figure.colorbar(
        image, ax=axes, label=label, shrink=min(1, 14 / len(rows)), aspect=14, pad=0.02
    )
    ticks = np.array(MaxNLocator(4).tick_values(-limit * is_signed, limit))
    bar.set_ticks(ticks[np.abs(ticks) <= limit].tolist())


def strongest(effects: pl.DataFrame, column: str, count: int) -> pl.DataFrame:
    """All rows of the `count` values of `column` with the smallest p-values, best first."""
    ranked = findings_first(effects.sort("p", nulls_last=True, maintain_order=True))
    return ranked.filter(
        pl.col(column).is_in(ranked[column].unique(maintain_order=True).head(count).to_list())
    )


def heatmap_size(effects: pl.DataFrame, row: str, column: str = "tissue") -> tuple[float, float]:
    """With room for long labels on both axes."""
    longest, n_columns = min(48, max(map(len, effects[column]))), effects[column].n_unique()
    width = 4.2 + ROW_INCHES * max(n_columns, 8)
    return width, 0.7 + 0.048 * longest + ROW_INCHES * max(7, effects[row].n_unique())


def binned_means(axes: Axes, rows: pl.DataFrame, x: str, y: str, edges: np.ndarray) -> None:
    """Donors' mean `y` in each bin of `x`, at the bin's median, with 95% intervals.

    A bin of a few donors is left out, as it could give away one donor's protected values.
    """
    bins = rows.with_columns(bin=np.digitize(rows[x].to_numpy(), edges))
    donors = bins.group_by("bin", "donor_id", maintain_order=True).agg(pl.col(x, y).mean())
    means = (
        donors.filter(pl.len().over("bin") >= _MIN_BIN_DONORS)
        .group_by("bin")
        .agg(pl.col(x).median(), pl.col(y).mean(), margin=1.96 * pl.col(y).std() / pl.len().sqrt())
    )
    axes.errorbar(*means.sort("bin").drop("bin").to_numpy().T, marker="o", markersize=3)


def quintile_edges(values: pl.Series) -> np.ndarray:
    return np.unique(np.quantile(values.to_numpy(), [0.2, 0.4, 0.6, 0.8]))


def forest_height(rows: int) -> float:
    return 1.2 + ROW_INCHES * max(rows, 6)
