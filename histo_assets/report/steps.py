"""The report of a study."""

from importlib.metadata import version
from pathlib import Path

from histo_assets.engine.building import build, kept_for
from histo_assets.engine.status import stale_keys
from histo_assets.engine.step import WHOLE, Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.report.composing import compose, is_synthetic
from histo_assets.report.page import report_files, report_outputs, write_report
from histo_assets.report.unfinished import unfinished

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
            [method for step in others for method in step.methods if isinstance(method, str)],
            workspace.study.exclude.model_dump(),
            unfinished(workspace, _reported(workspace)).rows(),
        ],
        stem=f"results/{REPORT}",
        known_files=lambda _: [".html"],
        jobs=("fit_clocks",),
        # Its other figures have donors' points among them.
        picture="_files/accuracy.svg",
        shows_donors=False,
        manual="report",
    )


def make_report(workspace: Workspace, page: Path | None = None, *, is_shareable: bool = False) -> Path:
    """Write the report of what is fresh now, and return its page."""
    step = workspace.steps[REPORT]
    page_path = workspace.artifact(step).path(".html")
    page = page or (page_path.parent / "shareable" / page_path.name if is_shareable else page_path)
    if page.resolve().with_suffix(".html") != page_path.resolve():
        outputs = report_outputs(page, workspace.study.input_files(), is_shareable=is_shareable)
        lapsed = workspace.lapsed(step) or [
            s.name for s in _reported(workspace) if not s.is_scheduled and stale_keys(workspace, s)
        ]
        if lapsed and page.exists():
            raise HistoError(f"{page} is {kept_for(lapsed)} A new --out gives a report of what is fresh.")
        write_report(compose(workspace, _reported(workspace), is_shareable=is_shareable), page, outputs)
    elif is_shareable:
        raise HistoError(
            f"`histo run` keeps the report with donor-level values in {page_path}. Give another --out."
        )
    elif lapsed := workspace.lapsed(step):
        raise HistoError(f"{page} is {kept_for(lapsed)} A new --out gives a report of what is fresh.")
    else:
        workspace.check_outputs([step])
        if error := build(workspace, [step], WHOLE, force=True)[0].stamp.error:
            raise HistoError(f"The report failed: {error}")
    return page


def _reported(workspace: Workspace) -> list[Step]:
    return [workspace.steps[name] for name in workspace.steps[REPORT].all_deps]


def _build(task: Task) -> None:
    report = compose(task.workspace, _reported(task.workspace), is_shareable=False)
    for end, content in report_files(report, REPORT).items():
        task.output(end).write_bytes(content)
    page = task.workspace.artifact(task.step).path(".html")
    task.details |= {"page": str(page), "n_figures": len(report.figures), "n_tables": len(report.tables)}
