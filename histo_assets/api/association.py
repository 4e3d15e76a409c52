"""Gaps or scores and a table of variables to effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from histo_assets.analyses.own_variables import answers
from histo_assets.analyses.own_variables.changes import CHANGES_SCHEMA, donor_changes
from histo_assets.analyses.own_variables.effects import EFFECTS_SCHEMA, untested_notes, variable_effects
from histo_assets.analyses.own_variables.figures import LEVEL_WORDS, ranked
from histo_assets.analyses.own_variables.joining import GAP_KEYS, gaps_in_table, joined, variables_in_table
from histo_assets.analyses.own_variables.question import Question, ask, covariate_words
from histo_assets.analyses.own_variables.settings import VariableSettings
from histo_assets.analyses.own_variables.survival import SURVIVAL_SCHEMA, followed_donors, survival_effects
from histo_assets.api.inputs import Columns, PathLike, Table, as_path, as_table, paths_among
from histo_assets.api.outputs import tables_and_figures
from histo_assets.errors import HistoError
from histo_assets.figures.effects import SIGNIFICANT_Q, caveats
from histo_assets.settings import as_list
from histo_assets.stats.covariates import COVARIATES
from histo_assets.store.outputs import OutputSet
from histo_assets.tables.column_names import checked_names
from histo_assets.tables.metadata import known_keys
from histo_assets.verdicts import MARK, holds

_MOST_LINES = 15


@dataclass(frozen=True)
class Associations:
    """What `associate` gives."""

    effects: pl.DataFrame
    changes: pl.DataFrame
    """Empty without repeat biopsies."""
    survival: pl.DataFrame
    """Empty unless it was asked for."""
    notes: list[str]
    _question: Question
    _inputs: Sequence[Path]

    def __repr__(self) -> str:
        lines = [*self.notes, *_effect_lines("Years of age gap", self.effects)]
        lines += _effect_lines("Change in age gap from first to last biopsy, in years", self.changes)
        lines += _survival_lines(self.survival)
        tables = (self.effects, self.changes, self.survival)
        return "\n".join(
            [
                *lines,
                *filter(None, [caveats(pl.concat(rows.select("age_kind", "verdict") for rows in tables))]),
            ]
        )

    def write(self, path: PathLike) -> None:
        """The effects as this CSV file, and beside it their figures and any other tables."""
        file = as_path(path)
        with association_outputs(file, self._inputs).writing() as draft:
            answers.write_effects(
                self.effects,
                self._question,
                lambda end: draft(file.name if end == ".csv" else file.stem + end),
            )
            if len(self.changes):
                answers.write_changes(
                    self.changes, self._question, lambda end: draft(f"{file.stem}.changes{end}")
                )
            if len(self.survival):
                answers.write_survival(
                    self.survival, self._question, lambda end: draft(f"{file.stem}.survival{end}")
                )


def association_outputs(file: Path, inputs: Sequence[Path]) -> OutputSet:
    tables = {
        file.name: EFFECTS_SCHEMA,
        f"{file.stem}.changes.csv": CHANGES_SCHEMA,
        f"{file.stem}.survival.csv": SURVIVAL_SCHEMA,
    }
    figures = [f"{Path(name).stem}.svg" for name in tables]
    return tables_and_figures(file.parent, file.name, tables, figures, inputs)


def associate(
    gaps: Table,
    metadata: Table,
    *,
    variables: Sequence[str] = (),
    covariates: Sequence[str] = (),
    survival: Sequence[str] | None = None,
    references: Mapping[str, str] | None = None,
    columns: Columns = None,
) -> Associations:
    """Relate age gaps, or scores, to the other columns of a table of slides or of donors.

    `variables` limits the columns to test. `covariates` are adjusted for beside age, sex and batch.
    `survival` names the columns of a time and of an event. `references` gives a column's reference level.
    """
    named = {"names": as_list(variables), "covariates": as_list(covariates), "references": references or {}}
    if survival is not None and len(as_list(survival)) != 2:
        raise HistoError("Survival takes two columns: the time, and whether it ended in the event.")
    settings, names = VariableSettings.checked(named | {"survival": survival}), checked_names(columns)
    table = variables_in_table(as_table(metadata, "The metadata", known_keys(names)), names)
    rows, own, notes = joined(gaps_in_table(as_table(gaps, "The table of gaps", GAP_KEYS)), table)
    question = ask(rows, own, table.batch_columns, settings, COVARIATES)
    effects, changes = variable_effects(question), donor_changes(question)
    hazards = (
        survival_effects(followed_donors(question), question) if survival else SURVIVAL_SCHEMA.to_frame()
    )
    notes += [
        *question.notes,
        *untested_notes(question, effects),
        *[answers.NO_SURVIVAL] * bool(survival and hazards.is_empty()),
    ]
    if not (len(effects) or len(changes) or len(hazards)):
        hint = "Columns such as sex and cohort are adjusted for, and tested only if named with --variables."
        raise HistoError("\n".join(["There is nothing to test.", *notes, hint]))
    notes.append(f"Adjusted for: {covariate_words(question.covariates_of(None, question.gaps))}")
    return Associations(effects, changes, hazards, notes, question, paths_among(gaps, metadata))


def _effect_lines(heading: str, effects: pl.DataFrame) -> list[str]:
    if (rows := ranked(effects).with_columns(words=LEVEL_WORDS)).is_empty():
        return []
    lines = [
        "  {tissue}, {variable}, {words}: {effect_years:+.3g} ({low_years:.3g} to {high_years:.3g}), ".format(
            **row
        )
        + _outcome(row, f"an effect of {row['detectable_years']:.2g}", counts=counts)
        for row, counts in zip(rows.head(_MOST_LINES).rows(named=True), holds(rows), strict=False)
    ]
    more = [f"  ... and {len(rows) - _MOST_LINES:,} more."] * (len(rows) > _MOST_LINES)
    return [f"\n{heading}, with 95% intervals:", *lines, *more]


def _survival_lines(effects: pl.DataFrame) -> list[str]:
    words = (
        "  {tissue}: {hazard_ratio:.2f} per {per_years:g} years ({hazard_ratio_low:.2f} to "
        "{hazard_ratio_high:.2f}), "
        "concordance {concordance_gain:+.3f}, {n_events:,} events, "
    )
    lines = [
        words.format(**row)
        + _outcome(row, f"a ratio of {row['detectable_hazard_ratio']:.2f}", counts=counts)
        + "; the ratio changes with time" * (row["proportional_hazards_p"] < SIGNIFICANT_Q)
        for row, counts in zip(effects.rows(named=True), holds(effects), strict=True)
    ]
    return ["\nHazard ratios of the age gap, with 95% intervals:", *lines] if lines else []


def _outcome(row: dict, detectable: str, *, counts: bool) -> str:
    if not counts:
        return f"not a finding {MARK}"
    null = f"; not found, where {detectable} would be four times in five"
    return f"{row['n_donors']:,} donors, q = {row['q']:.2g}" + null * (row["q"] >= SIGNIFICANT_Q)
