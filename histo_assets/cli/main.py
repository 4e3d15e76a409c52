"""The `histo` command."""

import sys
import warnings
from typing import Annotated, Any

import typer

from histo_assets.cli import blood, fetch, models, questions, report, standalone, studies
from histo_assets.cli.options import SingleOptions
from histo_assets.errors import HistoError

app = typer.Typer(
    help="How old does a tissue look? Tissue clocks from H&E whole-slide images.",
    epilog="New here? `histo demo` runs a synthetic study, and `histo init --help` starts your own.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    # Its tracebacks can show local variables, and those may hold protected values.
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Any]] = {
    "With a study": [
        studies.demo,
        studies.init,
        studies.run,
        studies.ui,
        studies.status,
        studies.sql,
        report.report,
    ],
    "Without a study": [
        standalone.tile,
        standalone.embed,
        standalone.fit,
        standalone.score,
        questions.associate,
    ],
    "Models and data": [questions.inspect, models.models, fetch.fetch],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel, cls=SingleOptions)(command)
app.add_typer(blood.app, name="blood", rich_help_panel="Without a study")


def _print_version(is_asked: bool) -> None:  # noqa: FBT001
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"histo {version('histo-assets')}")
        raise typer.Exit


@app.callback()
def _options(
    *,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (HistoError, OSError) as error:
        sys.exit(f"Error: {error}")
