"""A cohort's agreement with its known ages, as files."""

from pathlib import Path

import polars as pl

from histo_assets.analyses.agreement import AGREEMENT_SCHEMA, agreement
from histo_assets.reports.agreement import can_draw_agreement, draw_agreement
from histo_assets.store.atomic import atomic
from histo_assets.store.exports import write_csv


def write_agreement(scores: pl.DataFrame, clock_name: str, folder: Path) -> None:
    """agreement.csv and, given enough ages, agreement.svg."""
    write_csv(pl.DataFrame([agreement(scores)], schema=AGREEMENT_SCHEMA), folder / "agreement.csv")
    if can_draw_agreement(scores):
        with atomic(folder / "agreement.svg") as draft:
            draw_agreement({clock_name: scores}, draft)
    else:
        (folder / "agreement.svg").unlink(missing_ok=True)
