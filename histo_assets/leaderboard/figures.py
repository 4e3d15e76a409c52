"""The encoder leaderboard."""

from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_caveat
from histo_assets.figures.style import GREY, PALETTE, figure


def draw_leaderboard(ranking: pl.DataFrame, by_tissue: pl.DataFrame, path: Path) -> None:
    notes = [
        "Bars are 95% intervals from resampling donors; ticks are single tissues.",
        age_caveat(ranking["age_kind"][0]),
    ]
    is_flagged = ranking["may_have_seen_gtex"] | (ranking["n_donors_tuned_on"] > 0)
    if is_flagged.any():
        notes.append("* Tuned on some of these donors, or reportedly pretrained on GTEx.")
    places = np.arange(len(ranking))
    titles = {
        "mae_years": "Mean absolute error (years)",
        "difference_years": f"Error minus that of {ranking['reference'][0]} (years)",
    }
    with figure(path, 7.5, 1.5 + 0.25 * len(ranking), "\n".join(filter(None, notes))) as drawing:
        left, right = drawing.subplots(1, 2, sharey=True)
        for axes, (column, title) in zip((left, right), titles.items(), strict=True):
            for place, encoder in enumerate(ranking["encoder"]):
                of_encoder = by_tissue.filter(encoder=encoder)[column]
                axes.plot(of_encoder, np.full(len(of_encoder), place), "|", color=GREY, alpha=0.6)
            axes.hlines(places, ranking[f"{column}_low"], ranking[f"{column}_high"], color=PALETTE[0])
            axes.plot(ranking[column], places, "o", color=PALETTE[0])
            axes.set_xlabel(title)
        right.axvline(0, color=GREY, linewidth=0.6)
        labels = [name + " *" * flag for name, flag in zip(ranking["encoder"], is_flagged, strict=True)]
        left.set_yticks(places, labels)
        left.set_ylim(len(ranking) - 0.5, -0.5)
