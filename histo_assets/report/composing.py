"""A study's report, from whatever is fresh."""

from importlib.metadata import version

from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.document import Block, Report, Section
from histo_assets.figures.small_cells import MIN_DONORS
from histo_assets.report.results import result_sections
from histo_assets.report.unfinished import unfinished_part
from histo_assets.study import Study

SYNTHETIC_MARKER = "SYNTHETIC.txt"
"""Beside a study's metadata table, it says that the data are made up."""


def is_synthetic(study: Study) -> bool:
    return study.inputs.metadata.with_name(SYNTHETIC_MARKER).exists()


def compose(workspace: Workspace, steps: list[Step], *, is_shareable: bool) -> Report:
    """A shareable report is built up from what is known to be safe, and is not the other less some parts."""
    parts = [step.report_part(workspace, is_shareable=is_shareable) for step in steps if step.report_part]
    parts.append(unfinished_part(workspace, steps, is_shareable=is_shareable))
    blocks: dict[str, list[Block]] = {}
    key_numbers: dict[str, str] = {}
    notices = {}
    if is_synthetic(workspace.study):
        notices["Synthetic data"] = "The slides and donors are made up. None of this is a finding."
    for part in parts:
        key_numbers |= part.key_numbers
        notices |= part.notices
        for section in part.sections:
            blocks.setdefault(section.title, []).extend(section.blocks)
    sections = [Section(*section) for section in blocks.items()]
    sections += [*result_sections(workspace, steps, is_shareable=is_shareable), _methods(workspace, steps)]
    title = "Tissue clocks" if is_shareable else workspace.study.folder.name
    notices |= _audience(workspace.study, is_shareable=is_shareable)
    return Report(title, sections, is_shareable, key_numbers, notices)


def _methods(workspace: Workspace, steps: list[Step]) -> Section:
    """A paragraph for each section of results."""
    sentences: dict[str, list[str]] = {}
    for step in steps:
        for method in step.methods:
            found = method(workspace) if callable(method) else [method] * bool(workspace.stamps(step.name))
            sentences.setdefault(step.section, []).extend(found)
    credit = (
        f"This report was made with Histo Assets {version('histo-assets')}, which implements the tissue "
        "clocks of Abila et al. (Nature Medicine 2026, doi:10.1038/s41591-026-04566-5)."
    )
    return Section("Methods", [Block(text=[*map(" ".join, filter(None, sentences.values())), credit])])


def _audience(study: Study, *, is_shareable: bool) -> dict[str, str]:
    if is_shareable:
        return {
            "Made for sharing": f"There is no value of a single donor here, and none of a group of under "
            f"{MIN_DONORS}. Results that could show either are left out."
        }
    protected = ", some of them protected dbGaP data" if study.inputs.dbgap_phenotypes else ""
    return {
        "Not for sharing": f"This page and its files hold values of single donors{protected}. "
        "`histo report --shareable` leaves them out."
    }
