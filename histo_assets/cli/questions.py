"""Commands that ask what the gaps mean, and what a file is."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import histo_assets as ha
from histo_assets.cli.output import check_suffix, print_lines
from histo_assets.cli.studies import Columns
from histo_assets.errors import HistoError


def associate(
    gaps: Annotated[Path, Argument(metavar="GAPS", help="An age_gaps.csv, or scores.")],
    metadata: Annotated[Path, Option(help="A table of slide_id or donor_id, and your variables.")],
    out: Annotated[Path, Option(help="The CSV file to write. Figures go beside it.")],
    variables: Annotated[
        str, Option(metavar="A,B", help="The columns to test. By default, all of your own.")
    ] = "",
    covariates: Annotated[
        str, Option(metavar="C,D", help="Columns to adjust for, beside age, sex and batch.")
    ] = "",
    survival: Annotated[str, Option(metavar="TIME,EVENT", help="The columns for a Cox model.")] = "",
    reference: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=LEVEL", help="The level that others are compared with. Repeatable."),
    ] = None,
    column: Columns = None,
) -> None:
    """Relate age gaps to your own variables, to survival, and over repeat biopsies."""
    from histo_assets.api.association import association_outputs
    from histo_assets.tables.column_names import names_from_options

    check_suffix(out, ".csv")
    if any("=" not in option for option in reference or ()):
        raise HistoError('--reference takes COLUMN=LEVEL, as in --reference "smoking=never".')
    association_outputs(out, [gaps, metadata]).check_writable([out.name, f"{out.stem}.svg"])
    found = ha.associate(
        gaps,
        metadata,
        variables=_headers(variables),
        covariates=_headers(covariates),
        survival=_headers(survival) or None,
        references=dict(option.split("=", 1) for option in reference or ()),
        columns=names_from_options(column),
    )
    found.write(out)
    typer.echo(f"{found}\n\nWrote {out}, and beside it {out.stem}.svg and a figure for each variable.")


def _headers(text: str) -> list[str]:
    """A header's own comma may be left out, since punctuation does not count."""
    return [header.strip() for header in text.split(",") if header.strip()]


def inspect(
    file: Annotated[
        str, Argument(metavar="FILE", help="A clock or its address, a blood model, features or a slide.")
    ],
    *,
    as_json: Annotated[bool, Option("--json", help="For scripts.")] = False,
) -> None:
    """Say what a clock, a blood model, a feature file or a slide is."""
    card = ha.inspect(file)
    print_lines([json.dumps(card, indent=2)] if as_json else _lines(card))


def _lines(card: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in card.items():
        label = indent + name.removeprefix("n_").replace("_", " ")
        if isinstance(value, dict):
            yield label
            yield from _lines(value, indent + "  ")
        elif value is not None and value != []:
            yield f"{label:<24} {_words(value)}"


def _words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
