"""Each kind of answer as a table with its figures, for a study and without one."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from histo_assets.analyses.own_variables import figures
from histo_assets.analyses.own_variables.question import Question
from histo_assets.analyses.own_variables.survival import MIN_EVENTS, followed_donors
from histo_assets.figures.effects import draw_nothing
from histo_assets.figures.style import ONE_FOR_EACH
from histo_assets.store.exports import write_csv
from histo_assets.store.names import tissue_slugs

PathFor = Callable[[str], Path]
"""Gives the file for a suffix."""

NO_SURVIVAL = f"No survival model: a tissue needs {MIN_EVENTS} donors with the event."


def write_effects(effects: pl.DataFrame, question: Question, path_for: PathFor) -> None:
    write_csv(effects, path_for(".csv"))
    if (estimated := effects.drop_nulls("p")).is_empty():
        draw_nothing(path_for(".svg"), "No variable could be tested.")
        return
    figures.draw_effects(path_for(".svg"), effects, question)
    slugs = tissue_slugs(estimated["variable"].unique())
    for name, drawing in figures.variable_figures(estimated):
        path_for(f"{ONE_FOR_EACH}{slugs[name]}.svg").write_bytes(drawing)


def write_changes(changes: pl.DataFrame, question: Question, path_for: PathFor) -> None:
    write_csv(changes, path_for(".csv"))
    if changes.is_empty():
        draw_nothing(path_for(".svg"), "Too few donors have repeat biopsies of one tissue.")
    else:
        figures.draw_changes(path_for(".svg"), changes, question)


def write_survival(effects: pl.DataFrame, question: Question, path_for: PathFor) -> None:
    write_csv(effects, path_for(".csv"))
    if effects.is_empty() or not question.settings.survival:
        draw_nothing(path_for(".svg"), NO_SURVIVAL)
    else:
        figures.draw_survival(
            path_for(".svg"), effects, followed_donors(question), question.settings.survival[0]
        )
