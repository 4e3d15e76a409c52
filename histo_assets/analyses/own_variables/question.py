"""Gaps beside the user's columns, and which of those are tested or adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import COVARIATE_SCHEMA
from histo_assets.analyses.own_variables.read import SkippedError, Variable, read_variable
from histo_assets.analyses.own_variables.settings import VariableSettings
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.clocks.scoring import SCORES_SCHEMA
from histo_assets.errors import HistoError, first_few
from histo_assets.stats.covariates import column_of, varying
from histo_assets.tables.column_lookup import column_named
from histo_assets.tables.metadata import HEADER_KEYS
from histo_assets.tables.spelling import header_key

OWN = "+"
"""Starts the name of a user's covariate among the gaps' columns, so that it can clash with none."""


@dataclass(frozen=True)
class Question:
    gaps: pl.DataFrame
    """With every covariate, and each row's place among the variables' values in `row`."""
    columns: pl.DataFrame
    """All that the user may name, row for row."""
    variables: list[Variable]
    covariates: list[str]
    settings: VariableSettings
    notes: list[str]
    batch_columns: Sequence[str]

    def covariates_of(self, variable: Variable | None, rows: pl.DataFrame) -> list[str]:
        """Never the variable itself."""
        name = variable and variable.name
        itself = (name, "batch") if name in self.batch_columns else (name,)
        return varying(rows, [own for own in self.covariates if covariate_words([own]) not in itself])


def ask(
    gaps: pl.DataFrame,
    own: pl.DataFrame,
    batch_columns: Sequence[str],
    settings: VariableSettings,
    covariates: Sequence[str],
) -> Question:
    """`own` has the user's columns, row for row with `gaps`."""
    columns = gaps.select(name for name in [*COVARIATE_SCHEMA, "visit"] if name in gaps.columns).hstack(own)

    def named(headers: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(column_named(columns, header) for header in headers))

    # Age is always adjusted for.
    adjusted = named([name for name in settings.covariates if header_key(name) not in HEADER_KEYS["age"]])
    asked = named(settings.names)
    references = {column_named(columns, header): level for header, level in settings.references.items()}
    # A table of gaps to which columns were added is its own metadata.
    results = [*AGE_GAPS_SCHEMA, *SCORES_SCHEMA] if "own_gap_adj" in own.columns else []
    others = {
        *batch_columns,
        *adjusted,
        *named(settings.survival or ()),
        *results,
        *(f"own_{n}" for n in results),
    }
    variables, skipped = [], dict[str, list[str]]()
    for name in asked or [name for name in own.columns if name not in others]:
        try:
            variables.append(read_variable(columns[name], references.get(name), is_asked_for=bool(asked)))
        except SkippedError as error:
            skipped.setdefault(str(error), []).append(name)
    notes = [f"Not tested, being {why}: {first_few(names, 20)}" for why, names in skipped.items()]
    notes += [f"In {variable.name}, {note}." for variable in variables for note in variable.notes]
    extra = [_covariate(columns[name]) for name in adjusted if name in own.columns]
    usual = [*covariates, *(name for name in adjusted if name not in [*own.columns, *covariates])]
    rows = gaps.with_columns(*extra, row=np.arange(len(gaps)))
    return Question(
        rows, columns, variables, usual + [column.name for column in extra], settings, notes, batch_columns
    )


def _covariate(cells: pl.Series) -> pl.Series:
    try:
        return read_variable(cells, is_asked_for=True).cells.rename(OWN + cells.name)
    except SkippedError as error:
        raise HistoError(f"{cells.name!r} cannot be adjusted for, being {error}.") from None


def covariate_words(covariates: Sequence[str]) -> str:
    return ", ".join(column_of(name).removeprefix(OWN) for name in covariates)
