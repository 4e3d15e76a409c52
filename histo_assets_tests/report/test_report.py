import csv
import io
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from histo_assets.demo.study import add_settings
from histo_assets.engine import warehouse
from histo_assets.engine.building import build
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import State
from histo_assets.errors import HistoError
from histo_assets.figures.cells import shown_columns
from histo_assets.figures.document import Table
from histo_assets.figures.style import figure
from histo_assets.report.page import files_folder
from histo_assets.report.steps import make_report, report_step
from histo_assets.studies.registry import open_workspace, workspace_of
from histo_assets_tests.defs.serving import browser_page
from histo_assets_tests.report.odd_names import CATEGORY, COHORT, FORMULA, QUOTED, SCRIPT
from histo_assets_tests.report.reading import everything, sections, table, words
from histo_assets_tests.support import build_all, histo

pytestmark = pytest.mark.slow

OPENING = ["Cohort", "Accuracy", "Predicted against true age", "Quality and failures"]


def test_the_demos_report_has_its_numbers_recipe_and_age_maps(finished_demo):
    page = finished_demo / "results" / "report.html"
    text, metrics = words(page), pl.read_csv(finished_demo / "results" / "metrics.csv")
    assert sections(page) == [*OPENING, "Age maps", "Methods"]
    for row in metrics.rows(named=True):
        assert (
            "{tissue} {verdict} 80 {mae_years:.2f} ({mae_years_low:.2f} to {mae_years_high:.2f})".format(
                **row
            )
            in text
        )
    for phrase in ("Synthetic data", "protected dbGaP", "224, 448 and 896 px", "resnet18", "no step failed"):
        assert phrase in text
    assert "midpoints" not in text
    maps, gaps = table(page, "age_maps"), table(page, "age_gaps").filter(tissue="Lung").sort("gap_adj")
    assert maps.filter(tissue="Lung")["slide_id"].to_list() == gaps["slide_id"].gather([0, 39, 79]).to_list()
    assert gaps["slide_id"][0] in (files_folder(page) / "age_maps.lung.svg").read_text()


def test_a_maps_tiles_average_to_the_clocks_score_of_the_slide(finished_demo):
    maps = table(finished_demo / "results" / "report.html", "age_maps")
    assert len(maps) == 9
    assert maps["tile_age_mean"].to_list() == pytest.approx(maps["predicted_age"].to_list(), abs=0.05)


def test_names_stay_text_in_a_browser_that_needs_nothing_else(odd_study, tmp_path):
    alone = shutil.copy(odd_study / "results" / "report.html", tmp_path)
    with browser_page() as page:
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(f"file://{alone}")
        assert events == [f"file://{alone}"]
        assert page.title() == odd_study.name
        assert page.locator("script, b, img[onerror]").count() == 0
        cells = set(page.locator("td").all_inner_texts())
        assert {SCRIPT, FORMULA, QUOTED, CATEGORY, "=PLANTED59<script>'\"$x$-2"} <= cells
        assert f"Cohort {COHORT}" in page.locator("h3").all_inner_texts()
        assert page.evaluate("document.images.length > 5 && [...document.images].every(i => i.naturalWidth)")
        assert page.evaluate(
            "[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))"
        )
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_names_stay_text_in_sql_and_in_every_spreadsheet(odd_study):
    found = warehouse.query(odd_study / warehouse.FILE_NAME, "SELECT tissue, category FROM pathology_effects")
    assert set(found.filter(category=CATEGORY)["tissue"]) == {SCRIPT, FORMULA, QUOTED}
    files = [*(odd_study / "results").rglob("*.csv"), *(odd_study / "cohorts").rglob("*.csv")]
    cells = {cell for path in files for row in csv.reader(io.StringIO(path.read_text())) for cell in row}
    assert {f"'{FORMULA}", f"'{CATEGORY}", "'=planted reason", SCRIPT, QUOTED} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]


def test_a_slides_name_stays_text_in_its_age_map(tmp_path):
    from histo_assets.age_maps.maps import AgeMap
    from histo_assets.age_maps.strips import MappedSlide, draw_age_strip
    from histo_assets.slides.thumbnail import Thumbnail
    from histo_assets.slides.tiles import Tiles

    thumbnail = Thumbnail(np.full((20, 40, 3), 200, np.uint8), np.array([32.0, 32.0]))
    age_map = AgeMap(Tiles(np.array([(0, 0), (3, 1)]), np.array([160.0, 160.0])), np.array([40.0, 60.0]))
    draw_age_strip(
        SCRIPT, [MappedSlide("<script>\x07&'\"$x$", 50, 52, thumbnail, age_map)], tmp_path / "map.svg"
    )
    drawing = ElementTree.parse(tmp_path / "map.svg")
    assert [own.text for own in drawing.iterfind(".//{*}text")][:2] == [SCRIPT, "<script>&'\"$x$"]
    # Four tiles by two, on a slide that is eight by four.
    slide, tiles = (
        [float(own.get(side)) for side in ("width", "height")] for own in drawing.iterfind(".//{*}image")
    )
    assert [2 * side for side in tiles] == slide


def test_the_command_writes_the_same_bytes_again(study):
    page = study / "results" / "report.html"
    before = everything(page)
    page.unlink()
    assert str(page) in histo("report", study).stdout
    assert everything(page) == before
    assert sections(page) == [*OPENING, "Analyses", "External cohorts", "Methods"]


def test_stale_and_failed_results_are_named_and_not_shown(study, tmp_path):
    add_settings(study, {"clock": {"alpha": 2.5}})
    workspace = open_workspace(study)
    assert workspace.state(workspace.steps["report"]) is State.WAITING
    first, second, _ = workspace.keys(workspace.steps["clock"].scope)

    def refuse(_task):
        raise HistoError("a made-up fault")

    build(workspace, [workspace.steps["clock"]], first)
    build(workspace, [replace(workspace.steps["clock"], build=refuse)], second)
    page = make_report(open_workspace(study), tmp_path / "so far.html")
    assert table(page, "accuracy")["alpha"].to_list() == [2.5]
    assert {("clock", "failed"), ("clock", "stale"), ("pathology_effects", "waiting")} <= set(
        table(page, "unfinished").select("asset", "state").rows()
    )
    for phrase in ("Incomplete", "a made-up fault", "fixed at 2.5"):
        assert phrase in words(page)
    assert "Analyses" not in sections(page)
    assert not (files_folder(page) / "pathology_effects.svg").exists()


@pytest.mark.parametrize("is_shareable", [False, True])
def test_a_study_without_a_clock_has_a_report(study, is_shareable):
    shutil.rmtree(study / "artifacts")
    shutil.rmtree(study / "results")
    for selection in ("raw_exclusions", "slides,slide_qc"):
        build_all(study, selection)
        page = make_report(open_workspace(study), is_shareable=is_shareable)
        assert "No tissue has an up-to-date clock" in words(page)
        assert "clock_metrics" not in everything(page)
    assert is_shareable or "183 slides of 60 donors in 4 tissues" in words(page)


def test_a_new_step_with_a_figure_appears_by_itself_but_is_not_shared(study):
    def count(task):
        task.write_table(pl.DataFrame({"donor_id": ["D-1"], "n_nuclei": [1234], "sizes": [[1, 2]]}))
        with figure(task.output(".svg"), 2, 2) as drawing:
            drawing.suptitle("A new figure")

    old = open_workspace(study)
    new = Step("nuclear_counts", "new", "Nuclei in each tile.", build=count, table="nuclear_counts")
    steps = [*(step for step in old.steps.values() if step.name not in ("report", "warehouse")), new]
    workspace = workspace_of(old.study, [*steps, report_step(steps)])
    build(workspace, [new], "")
    page = make_report(workspace)
    assert "Nuclear counts Nuclei in each tile." in words(page)
    assert "D-1 1,234" in words(page)
    assert "A new figure" in everything(page)
    shared = everything(make_report(workspace, is_shareable=True))
    assert "A new figure" not in shared
    assert "D-1" not in shared


def test_cells_have_their_units_intervals_and_no_false_zeros():
    rows = pl.DataFrame(
        {"effect_years": [-4.016, float("nan")], "low_years": [-5.0, None], "high_years": [-0.001, None]}
    ).with_columns(q=pl.Series([2e-20, 0.25]), effect_log=0.0012, nothing=None)
    assert {column.heading: column.cells for column in shown_columns(Table("", rows))} == {
        "Effect (years)": [("\N{MINUS SIGN}4.02", "\N{MINUS SIGN}5.00 to 0.00"), ("\N{EN DASH}", "")],
        "q": [("2e-20", ""), ("0.250", "")],
        "Change per year (log)": [("0.0012", "")] * 2,
    }
