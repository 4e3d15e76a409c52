"""The range test, learning curves and confusion matrix of a fine-tuning run."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histo_assets.figures.style import GREY, figure

if TYPE_CHECKING:
    from histo_assets.fine_tuning.training import Tuned

_MOST_ORGANS_WITH_COUNTS = 12


def draw_fine_tuning(tuned: Tuned, path: Path) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    organs = tuned.confusion["organ"].unique(maintain_order=True).to_list()
    counts = tuned.confusion["n_tiles"].to_numpy().reshape(len(organs), -1)
    side = 2.8 + 0.14 * len(organs)
    note = (
        "Validation tiles come from donors outside training. Epoch 0 has a frozen backbone. Dashed: chosen."
    )
    with figure(path, max(8, side + 1.5), side + 2.6, note) as drawing:
        top, bottom = drawing.subfigures(2, 1, squeeze=False, height_ratios=(2.3, side)).flat
        rates, losses, errors = top.subplots(1, 3)
        rates.plot(tuned.range_test["learning_rate"], tuned.range_test["loss"])
        rates.axvline(tuned.learning_rate, color=GREY, linestyle="--")
        title = "Range test" if len(tuned.range_test) else "Rate set in study.toml"
        rates.set(xscale="log", xlabel="Learning rate", ylabel="Smoothed loss", title=title)
        rates.xaxis.set_major_locator(LogLocator(numticks=4))
        rates.xaxis.set_major_formatter(lambda rate, _: f"1e{np.log10(rate):.0f}")
        rates.xaxis.set_minor_formatter("")
        epochs = tuned.epochs
        for split, style in (("training", ".-"), ("validation", "^-")):
            losses.plot(epochs["epoch"], epochs[f"{split}_loss"], style, markersize=4, label=split)
        losses.legend()
        errors.plot(epochs["epoch"], 100 * epochs["validation_error"], "^-", markersize=4, color="C1")
        for axes, label in ((losses, "Cross-entropy"), (errors, "Validation error (%)")):
            axes.axvline(tuned.best_epoch, color=GREY, linestyle="--")
            axes.set(xlabel="Epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        matrix = bottom.subplots()
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        image = matrix.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        bottom.colorbar(image, matrix.inset_axes((1.05, 0, 0.04, 1)), label="Share of the organ's tiles")
        matrix.set_xticks(range(len(organs)), organs, rotation=45, ha="right")
        matrix.set_yticks(range(len(organs)), organs)
        matrix.set(xlabel="Predicted organ", ylabel="True organ")
        if len(organs) <= _MOST_ORGANS_WITH_COUNTS:
            for (row, column), n in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                matrix.text(column, row, str(n), ha="center", va="center", color=colour)
