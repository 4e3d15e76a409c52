"""A cohort's agreement with its known ages, as files."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from histo_assets.api.outputs import tables_and_figures
from histo_assets.external_cohorts.agreement import AGREEMENT_SCHEMA, agreement
from histo_assets.external_cohorts.figures import can_draw_agreement, draw_agreement
from histo_assets.store.exports import write_csv
from histo_assets.store.outputs import OutputSet

AGREEMENT_FILES = _TABLE, _FIGURE = "agreement.csv", "agreement.svg"


def agreement_outputs(folder: Path, inputs: Sequence[Path]) -> OutputSet:
    return tables_and_figures(folder, "agreement", {_TABLE: AGREEMENT_SCHEMA}, [_FIGURE], inputs)


def write_agreement(scores: pl.DataFrame, clock_name: str, outputs: OutputSet) -> None:
    """The table and, given enough ages, the figure."""
    with outputs.writing() as draft:
        write_csv(pl.DataFrame([agreement(scores)], schema=AGREEMENT_SCHEMA), draft(_TABLE))
        if can_draw_agreement(scores):
            draw_agreement({clock_name: scores}, draft(_FIGURE))
