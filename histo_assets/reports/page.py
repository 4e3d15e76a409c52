"""A report as one HTML page that needs nothing else, with its figures and tables in a folder beside it."""

import re
from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import polars as pl
from slugify import slugify

from histo_assets.errors import HistoError
from histo_assets.reports.cells import shown_columns
from histo_assets.reports.document import Report
from histo_assets.store.atomic import atomic
from histo_assets.store.exports import to_csv

if TYPE_CHECKING:
    from jinja2 import Environment

CONTENTS = "report_contents.csv"

_COMMAND = re.compile(r"`(histo [a-z -]+)`")
_FOLDER_END = "_files"
_MEDIA = {"svg": "image/svg+xml", "jpg": "image/jpeg", "png": "image/png"}


def data_uri(content: bytes, name: str) -> str:
    return f"data:{_MEDIA[name.rpartition('.')[2]]};base64,{b64encode(content).decode()}"


def render(template: str, **values: object) -> bytes:
    return _templates().get_template(template).render(values).encode()


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "data_uri": data_uri,
        "slug": slugify,
        "shown_columns": shown_columns,
        "around_commands": _COMMAND.split,
    }
    return templates


def report_files(report: Report, stem: str) -> dict[str, bytes]:
    """By what follows `stem` in each file's path: `.html`, and `_files/NAME` for each figure and table."""
    beside = {figure.name: figure.content for figure in report.figures}
    beside |= {f"{table.name}.csv": to_csv(table.rows).encode() for table in report.tables}
    beside[CONTENTS] = to_csv(pl.DataFrame({"file": sorted(beside)}, {"file": pl.String})).encode()
    page = render("report.html", report=report, folder=quote(stem + _FOLDER_END))
    return {f"{_FOLDER_END}/{name}": content for name, content in beside.items()} | {".html": page}


def files_folder(page: Path) -> Path:
    return page.with_name(page.stem + _FOLDER_END)


def earlier_files(page: Path) -> list[Path]:
    """What an earlier report left beside this page. Raises if anything else is there."""
    folder = files_folder(page)
    present = sorted(path for path in folder.glob("*") if not path.name.startswith("."))
    listed = (folder / CONTENTS).read_text().splitlines() if (folder / CONTENTS).is_file() else []
    if foreign := [path for path in present if path.name not in (CONTENTS, *listed)]:
        raise HistoError(f"{foreign[0]} is not from a report. Move it, or give another --out.")
    return present


def write_report(report: Report, page: Path) -> None:
    """An earlier report's files go first, since they may hold what this one leaves out."""
    files = report_files(report, page.stem)
    for path in earlier_files(page):
        if path.name != CONTENTS:
            path.unlink()
    # The list goes before what it lists, so that the next report can clear up after an interrupted one.
    for end in sorted(files, key=lambda end: not end.endswith(CONTENTS)):
        with atomic(page if end == ".html" else page.parent / (page.stem + end)) as draft:
            draft.touch(0o666 if report.is_shareable else 0o600)
            draft.write_bytes(files[end])
