"""A study's report, from whatever is fresh."""

import polars as pl

from histo_assets.clocks.cohorts import age_caveat, age_kind_of
from histo_assets.reports.document import Report
from histo_assets.reports.small_cells import MIN_DONORS
from histo_assets.steps.report import cohort, quality
from histo_assets.steps.report.accuracy import accuracy_sections
from histo_assets.steps.report.age_maps import age_map_section
from histo_assets.steps.report.methods import methods_section
from histo_assets.steps.report.results import result_sections
from histo_assets.steps.step import Step
from histo_assets.steps.workspace import Workspace
from histo_assets.study import Study

SYNTHETIC_MARKER = "SYNTHETIC.txt"
"""Beside a study's metadata table, it says that the data are made up."""


def is_synthetic(study: Study) -> bool:
    return study.inputs.metadata.with_name(SYNTHETIC_MARKER).exists()


def compose(workspace: Workspace, steps: list[Step], *, is_shareable: bool) -> Report:
    """A shareable report is built up from what is known to be safe, and is not the other less some parts."""
    slides = cohort.listed_slides(workspace)
    metrics, gaps = workspace.read_table("clock"), workspace.read_table("age_gaps")
    accuracy = accuracy_sections(metrics, gaps, is_shareable=is_shareable)
    if is_shareable:
        title, counted = "Tissue clocks", cohort.countable_slides(slides)
        checks = quality.shareable_quality_section(workspace, steps, slides)
        opening = [cohort.shareable_cohort_section(counted), *accuracy, checks]
    else:
        title, counted = workspace.study.folder.name, slides.filter(cohort.IS_USABLE)
        checks = quality.quality_section(workspace, steps)
        opening = [cohort.cohort_section(slides), *accuracy, checks, age_map_section(workspace)]
    results = result_sections(workspace, steps, is_shareable=is_shareable)
    notices = {}
    if is_synthetic(workspace.study):
        notices["Synthetic data"] = "The slides and donors are made up. None of this is a finding."
    if caveat := age_caveat(age_kind_of(counted if len(counted) or is_shareable else slides)):
        notices["Approximate ages"] = f"{caveat} Errors and gaps include that uncertainty."
    if len(quality.unfinished(workspace, steps)):
        notices["Incomplete"] = f"Some results are stale, missing or failed. See {checks.title}."
    notices |= _audience(workspace.study, is_shareable=is_shareable)
    sections = [*opening, *results, methods_section(workspace)]
    return Report(title, sections, is_shareable, _key_numbers(counted, metrics), notices)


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


def _key_numbers(slides: pl.DataFrame, metrics: pl.DataFrame) -> dict[str, str]:
    numbers: dict[str, str] = {}
    if len(slides):
        numbers |= {"Usable slides": f"{len(slides):,}", "Donors": f"{slides['donor_id'].n_unique():,}"}
    if len(metrics):
        error, guess = metrics.select("mae_years", "baseline_mae_years").median().row(0)
        is_one = len(metrics) == 1
        numbers |= {
            "Tissue clock" if is_one else "Tissue clocks": f"{len(metrics):,}",
            "Its error" if is_one else "Median error of the clocks": f"{error:.1f} years",
            "Of guessing the mean": f"{guess:.1f} years",
        }
    return numbers
