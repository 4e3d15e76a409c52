"""A report as one HTML page that needs nothing else, with its figures and tables in a folder beside it."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import polars as pl

from histo_assets.figures.document import Report
from histo_assets.figures.rendering import render
from histo_assets.store.exports import to_csv
from histo_assets.store.outputs import OutputSet, record_in

CONTENTS = "report_contents.csv"
_FOLDER_END = "_files"
_PAGE_END = (
    b"<footer>Made with Histo Assets. For research: a clock is not a diagnosis.</footer>\n"
    b"</main>\n</body>\n</html>"
)


def report_files(report: Report, stem: str) -> dict[str, bytes]:
    """By what follows `stem` in each file's path: `.html`, and `_files/NAME` for each figure and table."""
    beside = {figure.name: figure.content for figure in report.figures}
    beside |= {f"{table.name}.csv": to_csv(table.rows).encode() for table in report.tables}
    beside[CONTENTS] = to_csv(pl.DataFrame({"file": sorted(beside)}, {"file": pl.String})).encode()
    page = render("report.html", report=report, folder=quote(stem + _FOLDER_END))
    return {f"{_FOLDER_END}/{name}": content for name, content in beside.items()} | {".html": page}


def files_folder(page: Path) -> Path:
    return page.with_name(page.stem + _FOLDER_END)


def report_outputs(page: Path, inputs: Sequence[Path], *, is_shareable: bool) -> OutputSet:
    """Raises if its folder holds anything else, which would be passed on as part of the report."""
    folder = files_folder(page)

    def recognise() -> list[str]:
        contents = folder / CONTENTS
        listed = contents.read_text(errors="replace").splitlines() if contents.is_file() else []
        beside = (
            [f"{folder.name}/{name}" for name in (CONTENTS, *listed[1:])] if listed[:1] == ["file"] else []
        )
        return beside + [page.name] * (page.is_file() and page.read_bytes().rstrip().endswith(_PAGE_END))

    outputs = OutputSet(page.parent, record_in(page.parent, page.name), recognise, inputs, not is_shareable)
    outputs.check_writable([page.name, *(f"{folder.name}/{path.name}" for path in folder.glob("[!.]*"))])
    return outputs


def write_report(report: Report, page: Path, outputs: OutputSet) -> None:
    with outputs.writing() as draft:
        for end, content in report_files(report, page.stem).items():
            draft(page.name if end == ".html" else page.stem + end).write_bytes(content)
