"""`histo report`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from histo_assets.cli.output import check_suffix
from histo_assets.cli.studies import StudyFolder, command_for


def report(
    study: StudyFolder = Path(),
    *,
    shareable: Annotated[
        bool, Option("--shareable", help="Leave out donor-level values and groups of under 10 donors.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="An .html file, or a folder for report.html. Else in STUDY/results.")
    ] = None,
) -> None:
    """Write one HTML page of the study's fresh results, with its figures and tables beside it."""
    from histo_assets.engine.status import due_assets
    from histo_assets.report.page import files_folder
    from histo_assets.report.steps import make_report
    from histo_assets.studies.registry import open_workspace

    workspace = open_workspace(study)
    if out:
        out = out / "report.html" if out.is_dir() or not out.suffix else out
        check_suffix(out, ".html")
    is_incomplete = bool(set(due_assets(workspace)) - {"report"})
    page = make_report(workspace, out, is_shareable=shareable)
    typer.echo(f"Wrote {page}. Its figures and tables are also in {files_folder(page)}.")
    if is_incomplete:
        typer.echo(f"It lacks the results that are missing or stale. {command_for('run', study)} makes them.")
    if not shareable:
        typer.echo("It holds values of single donors. `--shareable` leaves them out.")
