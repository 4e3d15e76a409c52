"""What may be said of a clock, and what follows for its results."""

from typing import Literal

import polars as pl

Verdict = Literal["usable", "weak", "no_signal", "confounded"]
BEST_FIRST: tuple[Verdict, ...] = ("usable", "weak", "no_signal", "confounded")
NOT_FINDINGS = BEST_FIRST[2:]
MARK = "\u2020"
MARK_KEY = f"{MARK} Not a finding: its clock has no signal or is confounded."


def holds(rows: pl.DataFrame) -> pl.Series:
    """For each row, whether its clock's results count. A row without a verdict rests on no clock."""
    verdicts = rows.get_column("verdict", default=pl.repeat(None, len(rows), dtype=pl.String, eager=True))
    return ~verdicts.cast(pl.String).is_in(NOT_FINDINGS).fill_null(value=False)


def worst_verdict(*tables: pl.DataFrame) -> str | None:
    found = {verdict for rows in tables if "verdict" in rows.columns for verdict in rows["verdict"].unique()}
    return next((verdict for verdict in reversed(BEST_FIRST) if verdict in found), None)


def findings_first(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([rows.filter(holds(rows)), rows.filter(~holds(rows))])
