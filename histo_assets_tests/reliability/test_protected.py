from functools import partial

import numpy as np
import polars as pl
import pytest

from histo_assets.blood.model import SUFFIX
from histo_assets.demo import analyses, blood
from histo_assets.demo.study import add_settings
from histo_assets.errors import HistoError
from histo_assets.store.model_files import write_model_file
from histo_assets_tests.reliability import markers
from histo_assets_tests.reliability.forked import Point, fail_with
from histo_assets_tests.reliability.markers import NUMBER, TEXT, holds_marker, leaks, with_cell
from histo_assets_tests.reliability.tiny import Site
from histo_assets_tests.support import feature_study

pytestmark = pytest.mark.slow


def choke():
    """As libraries do, it quotes the value."""
    pl.Series([TEXT]).cast(pl.Float64)


def test_no_marker_leaves_a_run_with_analyses_and_blood_models(tmp_path):
    site = Site(tmp_path / "site", tmp_path / "logs")
    plan = feature_study(site.study, n_donors=40)
    for part in (analyses, blood):
        add_settings(site.study, part.extend(plan))
    settings = {
        "clock": {"covariates": ["sex", "cohort", "ischemic_minutes"], "permutations": 20},
        "analysis": {"min_slides": 20, "umap": False, "permutations": 19, "gene_sets": []},
        "blood": {"permutations": 20},
        "exclude": {"tissues": {"Muscle - Skeletal": "two tissues are quicker"}},
    }
    add_settings(site.study, settings)
    markers.plant(site.study)

    run = site.start(Point("build factor_effects_by_tissue", 10), choke, ["run"]).wait()
    assert "unexpected InvalidOperationError" in run.output
    assert "unexpected InvalidOperationError" in site.start(command=["status"]).wait().output
    assert list((site.study / "results").rglob(f"*{SUFFIX}"))
    assert holds_marker(site.study / "results" / "age_gaps.csv")
    assert leaks(site) == []


def test_no_marker_leaves_a_run_that_a_malformed_file_stops(finished):
    table, donor = markers.read_dbgap(finished.study), "DEMO-003"
    cases = [
        (with_cell(table, donor, "AGE", NUMBER), "", "break the rule"),
        (with_cell(table, donor, "BMI", f"{NUMBER}\t{TEXT}"), "", "more cells"),
        (table, f"1\t{donor}\t{TEXT}\n", "same donor twice"),
        (with_cell(table, donor, "BMI", f"{TEXT}\0"), "", "not readable as text"),
    ]
    for malformed, tail, words in cases:
        markers.write_dbgap(finished.study, malformed, tail)
        assert words in finished.start(command=["run", "--select", "cohort"]).wait().output
    assert leaks(finished) == []


def test_no_marker_leaves_through_an_error_outside_a_build(finished):
    (finished.study / "results" / "metrics.csv").unlink()
    assert finished.start(Point("commit results", 1), choke).wait().status == 1
    assert leaks(finished) == []


def test_the_search_finds_a_leak(finished):
    (finished.study / "results" / "metrics.csv").unlink()
    finished.start(Point("build results", 10), partial(fail_with, HistoError(TEXT))).wait()
    write_model_file(finished.study / "a.clock", "clock", {}, {"ages": np.array([47.3182641], np.float32)})
    assert {path.suffix for path in leaks(finished)} >= {".log", ".json", ".db", ".clock"}
