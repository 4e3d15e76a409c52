"""Commands that work on a study folder."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from histo_assets.cli.output import print_failures, print_lines, print_metrics, print_table
from histo_assets.errors import HistoError, first_few

StudyFolder = Annotated[Path, Argument(metavar="STUDY", help="The study's folder.")]
Encoder = Annotated[str, Option(help="One of `histo models`, or any timm name. resnet18 is quick on a CPU.")]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=HEADER", help="The metadata's column for age, donor_id, batch and so on. Repeatable."
    ),
]

_MAX_ROWS_SHOWN = 100


def command_for(name: str, study: Path) -> str:
    return f"`histo {name}`" if study == Path() else f"`histo {name} {shlex.quote(str(study))}`"


def demo(
    study: StudyFolder = Path("demo-study"),
    *,
    full: Annotated[bool, Option("--full", help="Run every asset, not only slides to age gaps.")] = False,
) -> None:
    """Make a synthetic study, run it, and print its clocks' accuracy."""
    from histo_assets.demo.study import make_demo

    make_demo(study, full=full)
    run(study)
    typer.echo(f"These slides and donors are synthetic. Browse the assets with {command_for('ui', study)}.")


def init(
    study: Annotated[Path, Argument(metavar="STUDY", help="A new folder, for settings and results.")],
    metadata: Annotated[Path, Option(help="A CSV or Excel table of slide_id, donor_id, tissue and age.")],
    slides: Annotated[
        str | None,
        Option(metavar="DIR", help="A folder of slides, also s3://, or a URL with {slide_id} in it."),
    ] = None,
    features: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Instead of slides, features: h5ad, Parquet, CSV or a folder. Repeatable."
        ),
    ] = None,
    phenotypes: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="GTEx's open phenotypes or sample attributes, or dbGaP's files. Repeatable.",
        ),
    ] = None,
    encoder: Encoder = "convnext_base",
    column: Columns = None,
) -> None:
    """Start a study: check the files, say what matches, and write study.toml."""
    from histo_assets.studies.creation import checked_encoder, create_study
    from histo_assets.tables.column_names import names_from_options

    files, names = (features or [], phenotypes or []), names_from_options(column)
    print_lines(create_study(study, metadata, slides, *files, checked_encoder(encoder), names))
    typer.echo(f"Wrote {study / 'study.toml'}. Next: {command_for('run', study)}.")


def run(
    study: StudyFolder = Path(),
    select: Annotated[
        str | None,
        Option(
            metavar="ASSETS", help="Only these and what they need, such as slide_tiles or clock,slide_qc."
        ),
    ] = None,
) -> None:
    """Compute whatever is missing, stale or failed. After Ctrl+C, run it again to continue."""
    from histo_assets.study import load_study

    # Before Dagster loads, so that a slip is answered at once.
    load_study(study)

    from histo_assets.defs.running import run_study
    from histo_assets.engine.status import failure_advice, notes

    summary = run_study(study, select)
    workspace = summary.workspace
    typer.echo(summary.describe())
    print_lines(notes(workspace))
    print_metrics(workspace.read_table("clock"))
    if workspace.stamps("results"):
        typer.echo(f"\nMetrics, age gaps and clocks are in {workspace.study.folder / 'results'}.")
    if report := workspace.files("report", ".html"):
        typer.echo(f"The report is {report['']}.")
    if summary.failed:
        print_failures({f"{o.step.name} {o.key}".strip(): o.stamp.error for o in summary.failed})
        typer.echo(failure_advice(workspace), err=True)
    print_lines(summary.obstacles, err=True)
    if summary.failed or summary.obstacles:
        raise typer.Exit(1)


def ui(
    study: StudyFolder = Path(),
    port: Annotated[int, Option(min=1, max=65535, help="Give each study its own.")] = 3000,
) -> None:
    """Serve the Dagster UI and daemon on 127.0.0.1."""
    from histo_assets.defs.serving import serve
    from histo_assets.study import load_study

    loaded = load_study(study)
    typer.echo(f"Starting Dagster at http://127.0.0.1:{port} (Ctrl+C stops it).")
    serve(loaded, port)


def status(
    study: StudyFolder = Path(),
    *,
    show_all: Annotated[
        bool, Option("--all", help="List every asset, and what would switch on more analyses and models.")
    ] = False,
) -> None:
    """Show the study's progress, each failure with its reason, and what to do next."""
    from histo_assets.engine import status
    from histo_assets.studies.registry import open_workspace, switched_off

    workspace = open_workspace(study)
    progress = status.progress(workspace)
    print_table(progress if show_all else status.in_brief(progress))
    print_lines(["", *status.notes(workspace)])
    print_metrics(workspace.read_table("clock"))
    if failures := status.failures(workspace):
        typer.echo()
        print_lines(f"Failed: {f.asset} {f.partition}".strip() + f": {f.reason}" for f in failures)
        typer.echo(status.failure_advice(workspace))
    due = status.due_assets(workspace)
    # Results that only wait for the next run are in no one's way.
    print_lines(obstacles := [] if due and not failures else status.obstacles(workspace, workspace.steps))
    if show_all:
        print_lines(["", *switched_off(workspace.study)])
    if due:
        typer.echo(f"\nMissing or stale: {first_few(due, 3)}. Next: {command_for('run', study)}.")
    elif not obstacles:
        typer.echo("\nEverything else is up to date." if failures else "\nEverything is up to date.")
    if not show_all:
        typer.echo("`--all` lists every asset, and the analyses and models that are switched off.")


def sql(
    study: StudyFolder,
    query: Annotated[str, Argument(metavar="QUERY", help="DuckDB SQL. SHOW TABLES lists the tables.")],
    *,
    csv: Annotated[bool, Option("--csv", help="Print every row as CSV.")] = False,
) -> None:
    """Query the study's warehouse, read-only."""
    from histo_assets.engine import warehouse
    from histo_assets.store.exports import to_csv
    from histo_assets.study import load_study

    if not (study / warehouse.FILE_NAME).exists():
        study = load_study(study).folder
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
    from histo_assets.engine.workspace import State
    from histo_assets.studies.registry import open_workspace

    try:
        workspace = open_workspace(folder)
        # A study that was copied here has slides that were never hashed, and that could take hours.
        workspace.inputs.may_read_slides = False
        is_fresh = workspace.state(workspace.steps["warehouse"]) is State.FRESH
    except (HistoError, OSError) as error:
        return f"Could not tell whether these tables are up to date: {error}"
    return None if is_fresh else "These tables may be out of date: the study has changed since `histo run`."
