"""What `histo score` prints."""

import polars as pl

from histo_assets.age_kinds import age_caveat
from histo_assets.cli.output import print_lines, print_table
from histo_assets.clocks.clock import ClockCard
from histo_assets.errors import first_few
from histo_assets.external_cohorts.agreement import agreement, cautions, describe
from histo_assets.tables.matching import match


def print_scores(scores: pl.DataFrame, card: ClockCard, metadata: pl.DataFrame | None) -> None:
    print_lines(cautions(scores))
    years = pl.col("^(predicted_age|lower|upper|gap|gap_adj|sampling_error_years|recalibrated_age)$")
    years = years.round(1 if card.interval_years >= 2 else 2)
    shown = scores.select("slide_id", "status", years)
    print_table(shown.select(column for column in shown if column.count()), max_rows=20)
    lines = [
        f"The {card.tissue} clock is {card.verdict}. {card.verdict_reason} "
        "lower and upper bound a 90% interval."
    ]
    if caveat := age_caveat(card.age_kind):
        lines.append(f"In this clock's training: {caveat}")
    lines += describe(agreement(scores))
    if scores["gap"].count():
        # A clock holds no ids, so it cannot tell.
        lines.append(
            "If the clock was fitted on these donors, their gaps are too small: use its age_gaps.csv."
        )
    if metadata is not None:
        lines += match(scores["slide_id"].to_list(), metadata).describe()
        if others := _of_other_tissues(scores, card, metadata):
            lines.append(
                f"Of a tissue that the clock was not fitted on: {len(others):,} ({first_few(others)})"
            )
    print_lines(lines)


def _of_other_tissues(scores: pl.DataFrame, card: ClockCard, metadata: pl.DataFrame) -> list[str]:
    tissues = [name.lower() for name in card.training_tissues]
    # "Brain" will do for "Brain - Cortex", as in scheduled cohorts.
    is_own = pl.col("tissue").str.to_lowercase().is_in(tissues + [name.split(" - ")[0] for name in tissues])
    return metadata.filter(~is_own).join(scores, on="slide_id", how="semi")["slide_id"].to_list()
