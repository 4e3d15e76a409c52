"""A change redoes exactly what depends on it, from the command line."""

import polars as pl
import pytest

from histo_assets.demo.study import add_settings
from histo_assets_tests.reliability import markers
from histo_assets_tests.reliability.tiny import (
    LUNG_ONLY_DONOR,
    LUNG_SLIDE,
    SLIDE_STAGES,
    fresh,
    redone_partitions,
    redraw,
    results,
    slide_path,
)

pytestmark = pytest.mark.slow

LUNG = {("clock", "lung"), ("age_gaps", "lung")}


def change_age(study):
    markers.write_dbgap(study, markers.with_cell(markers.read_dbgap(study), LUNG_ONLY_DONOR, "AGE", "33"))


@pytest.mark.parametrize(
    ("change", "expected", "n_lungs"),
    [
        (lambda study: slide_path(study, LUNG_SLIDE).touch(), set(), 13),
        (lambda study: redraw(study, LUNG_SLIDE), LUNG | {(stage, LUNG_SLIDE) for stage in SLIDE_STAGES}, 13),
        (lambda study: slide_path(study, LUNG_SLIDE).unlink(), LUNG, 12),
        (lambda study: add_settings(study, {"exclude": {"slides": {LUNG_SLIDE: "folded"}}}), LUNG, 12),
        (change_age, LUNG, 13),
        (lambda study: add_settings(study, {"clock": {"tissue_regressors": {"Lung": "ols"}}}), LUNG, 13),
    ],
    ids=["touched slide", "changed slide", "removed slide", "exclusion", "age", "setting"],
)
def test_a_change_redoes_what_depends_on_it(finished, change, expected, n_lungs):
    study = finished.study
    before, old = fresh(study), results(study)
    change(study)
    finished.run()
    assert redone_partitions(before, fresh(study)) == expected
    new = results(study)
    assert new["results/clocks/liver.clock"] == old["results/clocks/liver.clock"]
    assert (new["results/clocks/lung.clock"] != old["results/clocks/lung.clock"]) == bool(expected)
    assert pl.read_csv(study / "results" / "metrics.csv")["n_slides"].to_list() == [11, n_lungs]
    assert len(new["age_gaps"]) == 11 + n_lungs


def test_results_that_are_switched_off_are_set_aside(undisturbed, finished):
    study = finished.study
    cohort = {"slides": "inputs/other", "clocks": ["Lung", "Liver"], "settle_seconds": 0}
    (study / "inputs" / "other").mkdir()
    (study / "inputs" / "other" / "x.svs").hardlink_to(slide_path(study, LUNG_SLIDE))
    plain = (study / "study.toml").read_text()
    add_settings(study, {"validation": {"pan_tissue_clocks": True}, "cohorts": {"other": cohort}})
    finished.run()
    assert {"results/pooled/metrics.csv", "pooled_clock_metrics", "cohort_scores"} <= results(study).keys()

    add_settings(study, {"cohorts": {"other": {"clocks": ["Lung"]}}})
    finished.run()
    assert pl.read_csv(study / "cohorts" / "other" / "scores.csv")["clock"].to_list() == ["Lung"]

    (study / "study.toml").write_text(plain)
    assert "Moved to outdated/" in finished.run().output
    assert results(study) == results(undisturbed.study)
    assert (study / "outdated" / "results" / "pooled" / "metrics.csv").exists()
    assert {path.parent.name for path in (study / "cohorts").rglob("*.*")} == {"history"}


def test_results_that_a_failure_cuts_off_are_kept(undisturbed, finished):
    study = finished.study
    table, before = markers.read_dbgap(study), fresh(study)
    markers.write_dbgap(study, markers.with_cell(table, LUNG_ONLY_DONOR, "AGE", "300"))
    run = finished.start().wait()
    assert (run.status, "Kept as they were: results" in run.output) == (1, True), run.output
    assert results(study) == results(undisturbed.study)

    markers.write_dbgap(study, table)
    finished.run()
    assert results(study) == results(undisturbed.study)
    assert not redone_partitions(before, fresh(study))
