"""The report of a study."""

from importlib.metadata import version
from pathlib import Path

from histo_assets.errors import HistoError
from histo_assets.reports.page import earlier_files, report_files, write_report
from histo_assets.steps.building import build
from histo_assets.steps.report.composing import compose, is_synthetic
from histo_assets.steps.report.methods import described_settings
from histo_assets.steps.report.quality import unfinished
from histo_assets.steps.step import WHOLE, Step, Work
from histo_assets.steps.workspace import Workspace

REPORT = "report"


def report_step(others: list[Step]) -> Step:
    return Step(
        REPORT,
        "results",
        "One HTML page of every fresh result, with its figures and tables. It has donor-level values.",
        build=_build,
        optional_deps=tuple(step.name for step in others),
        settings=lambda workspace, _: [
            version("histo-assets"),
            is_synthetic(workspace.study),
            described_settings(workspace.study),
            workspace.study.exclude.model_dump(),
            unfinished(workspace, _reported(workspace)).rows(),
        ],
        stem=f"results/{REPORT}",
    )


def make_report(workspace: Workspace, page: Path | None = None, *, is_shareable: bool = False) -> Path:
    """Write the report of what is fresh now, and return its page."""
    step = workspace.steps[REPORT]
    own = workspace.artifact(step).path(".html")
    page = page or (own.parent / "shareable" / own.name if is_shareable else own)
    if page.resolve().with_suffix(".html") != own.resolve():
        earlier_files(page)
        write_report(compose(workspace, _reported(workspace), is_shareable=is_shareable), page)
    elif is_shareable:
        raise HistoError(
            f"`histo run` keeps the report with donor-level values in {own}. Give another --out."
        )
    elif error := build(workspace, [step], WHOLE, force=True)[0].stamp.error:
        raise HistoError(f"The report failed: {error}")
    return page


def _reported(workspace: Workspace) -> list[Step]:
    return [workspace.steps[name] for name in workspace.steps[REPORT].all_deps]


def _build(work: Work) -> None:
    report = compose(work.workspace, _reported(work.workspace), is_shareable=False)
    for end, content in report_files(report, REPORT).items():
        work.output(end).write_bytes(content)
    page = work.workspace.artifact(work.step).path(".html")
    work.facts |= {"page": str(page), "n_figures": len(report.figures), "n_tables": len(report.tables)}
