"""Downloads."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from histo_assets.cli.output import exit_on_failures, print_lines
from histo_assets.errors import HistoError, is_temporary
from histo_assets.fetch import open_data
from histo_assets.fetch.open_data import BY_HAND, OPEN_INPUTS

if TYPE_CHECKING:
    from histo_assets.fetch.downloads import Downloader

_MAX_UNREACHABLE_IN_A_ROW = 3


def fetch(
    names: Annotated[list[str] | None, typer.Argument(help="What to get. With none, list them.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to save in.")] = Path("gtex"),
    tissue: Annotated[
        list[str] | None, typer.Option(help="For slides: a tissue, an organ or all. May be repeated.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="For slides: at most this many a tissue.")] = None,
    mirror: Annotated[str | None, typer.Option(help="Get https://HOST/PATH from MIRROR/HOST/PATH.")] = None,
    retries: Annotated[int, typer.Option(min=0, help="Further tries after one that gets nowhere.")] = 5,
) -> None:
    """Download open inputs. Run it again to resume."""
    if not names:
        print_lines(f"{name}: {source.about}" for name, source in OPEN_INPUTS.items())
        print_lines(
            ["", "Not downloadable by this command:", *(f"{name}: {how}" for name, how in BY_HAND.items())]
        )
        return
    if unknown := [name for name in names if name not in OPEN_INPUTS | BY_HAND]:
        raise HistoError(
            f"Nothing is called {unknown[0]!r}. Choose from: {', '.join(OPEN_INPUTS | BY_HAND)}."
        )
    if ("slides" in names) != bool(tissue):
        raise HistoError("slides and --tissue go together, as in: histo fetch slides --tissue Lung")
    from histo_assets.fetch.downloads import Downloader

    downloader, failures = Downloader(mirror, retries), dict[str, object]()
    for name in dict.fromkeys(names):
        try:
            if name in BY_HAND:
                raise HistoError(BY_HAND[name])
            if name in ("slide-table", "slides"):
                _announce(*open_data.fetch_slide_table(downloader, out))
            if name == "slides":
                slides = open_data.choose_slides(out / open_data.SLIDE_TABLE_FILE, tissue or [], limit)
                failures |= _fetch_slides(downloader, slides, out)
            for url in OPEN_INPUTS[name].urls:
                _announce(*open_data.fetch_file(downloader, url, out))
        except HistoError as error:
            failures[name] = error
    if any(map(is_temporary, (error for error in failures.values() if isinstance(error, Exception)))):
        typer.echo("Run the command again to resume.", err=True)
    exit_on_failures(failures)


def _announce(path: Path, is_new: bool) -> None:  # noqa: FBT001
    typer.echo(f"{'Downloaded' if is_new else 'Already there'}: {path} ({path.stat().st_size / 1e6:,.1f} MB)")


def _fetch_slides(downloader: Downloader, slides: list[str], out: Path) -> dict[str, object]:
    from tqdm import tqdm

    from histo_assets.remote.addresses import TransferError

    failures: dict[str, object] = {}
    were_new, unreachable = [], 0
    for slide in tqdm(slides, desc="slides", unit="slide", disable=None):
        try:
            were_new.append(open_data.fetch_slide(downloader, slide, out))
            unreachable = 0
        except HistoError as error:
            failures[slide] = error
            unreachable = unreachable + 1 if isinstance(error, TransferError) else 0
        if unreachable == _MAX_UNREACHABLE_IN_A_ROW:
            failures["slides"] = "stopped, as the server keeps failing."
            break
    folder = out / open_data.SLIDES_FOLDER
    typer.echo(f"{len(were_new):,} of {len(slides):,} slides are in {folder}, {sum(were_new):,} of them new.")
    return failures
