"""Commands that work on a study folder."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histo_assets.cli.output import exit_on_failures, print_lines, print_metrics, print_table
from histo_assets.errors import HistoError

StudyFolder = Annotated[Path, Argument(metavar="STUDY", help="The study's folder.")]

_MAX_ROWS_SHOWN = 100


def demo(
    study: StudyFolder = Path("demo-study"),
    *,
    full: Annotated[bool, Option("--full", help="Run every asset, not only slides to age gaps.")] = False,
) -> None:
    """Make a synthetic study, run it, and print its clocks' accuracy."""
    from histo_assets.demo.study import make_demo

    make_demo(study, full=full)
    run(study)
    typer.echo(
        f"These slides and donors are synthetic. Browse the assets with `histo ui {shlex.quote(str(study))}`."
    )


def init(
    study: StudyFolder,
    metadata: Annotated[Path, Option(help="A table of slide_id, donor_id, tissue and age.")],
    slides: Annotated[
        str | None,
        Option(metavar="DIR", help="A folder of slides, also s3://, or a URL with {slide_id} in it."),
    ] = None,
    features: Annotated[
        Path | None, Option(help="Slide features made beforehand, instead of slides.")
    ] = None,
    phenotypes: Annotated[
        list[Path] | None,
        Option(help="GTEx's open phenotypes, a dbGaP file or its XML dictionary. Repeatable."),
    ] = None,
    encoder: Annotated[str, Option(help="A built-in encoder or any timm name.")] = "convnext_base",
) -> None:
    """Start a study: check the files, say what matches, and write study.toml."""
    from histo_assets.steps.creation import create_study

    print_lines(create_study(study, metadata, slides, features, phenotypes or [], encoder))
    typer.echo(f"Wrote {study / 'study.toml'}. Next: `histo run {shlex.quote(str(study))}`.")


def run(
    study: StudyFolder,
    select: Annotated[
        str | None, Option(metavar="ASSETS", help="Assets or groups, comma-separated, with what they need.")
    ] = None,
) -> None:
    """Materialise whatever is missing or stale, through Dagster."""
    from histo_assets.defs.running import run_study
    from histo_assets.steps.status import notes

    summary = run_study(study, select)
    built = ", ".join(name if count == 1 else f"{name} ({count:,})" for name, count in summary.built.items())
    typer.echo(f"Computed: {built}." if built else "Nothing was recomputed.")
    workspace = summary.workspace
    print_lines(notes(workspace))
    print_metrics(workspace.read_table("clock"))
    if workspace.stamps("results"):
        typer.echo(f"\nMetrics, age gaps and clocks are in {workspace.study.folder / 'results'}.")
    if report := workspace.files("report", ".html"):
        typer.echo(f"The report is {report['']}.")
    exit_on_failures({f"{o.step.name} {o.key}".strip(): o.stamp.error for o in summary.failed})


def ui(study: StudyFolder, port: Annotated[int, Option(min=1, max=65535)] = 3000) -> None:
    """Serve the Dagster UI and daemon on 127.0.0.1."""
    from histo_assets.defs.serving import serve
    from histo_assets.study import load_study

    loaded = load_study(study)
    typer.echo(f"Starting Dagster at http://127.0.0.1:{port} (Ctrl+C stops it).")
    serve(loaded, port)


def status(study: StudyFolder) -> None:
    """Show each asset's progress, and each failure with its reason."""
    from histo_assets.steps import status
    from histo_assets.steps.graph import open_workspace, switched_off

    workspace = open_workspace(study)
    print_table(status.progress(workspace))
    print_lines(["", *status.notes(workspace), *switched_off(workspace.study)])
    print_metrics(workspace.read_table("clock"))
    print_lines(
        f"Failed: {f.asset} {f.partition}".strip() + f": {f.reason}" for f in status.failures(workspace)
    )


def sql(
    study: StudyFolder,
    query: Annotated[str, Argument(help="DuckDB SQL. SHOW TABLES lists the tables.")],
    *,
    csv: Annotated[bool, Option("--csv", help="Print every row as CSV.")] = False,
) -> None:
    """Query the study's warehouse, read-only."""
    from histo_assets.store import warehouse
    from histo_assets.store.exports import to_csv

    table = warehouse.query(study / warehouse.FILE_NAME, query)
    if csv:
        typer.echo(to_csv(table), nl=False)
    else:
        print_table(table, _MAX_ROWS_SHOWN)
        if len(table) > _MAX_ROWS_SHOWN:
            typer.echo(f"{len(table):,} rows; --csv prints them all.")
    # After the answer, since a look at a large study takes seconds.
    if caveat := _warehouse_caveat(study):
        typer.echo(caveat, err=True)


def _warehouse_caveat(folder: Path) -> str | None:
    from histo_assets.steps.graph import open_workspace
    from histo_assets.steps.workspace import State

    try:
        workspace = open_workspace(folder)
        # A study that was copied here has slides that were never hashed, and that could take hours.
        workspace.inputs.may_read_slides = False
        is_fresh = workspace.state(workspace.steps["warehouse"]) is State.FRESH
    except (HistoError, OSError) as error:
        return f"Could not tell whether these tables are up to date: {error}"
    return None if is_fresh else "These tables may be out of date: the study has changed since `histo run`."
