import dagster as dg
import polars as pl
import pytest

from histo_assets.demo.study import add_settings
from histo_assets.studies.creation import create_study
from histo_assets_tests.defs.serving import browser_page, dagster_ui, wait_for
from histo_assets_tests.stored.make import write_slides
from histo_assets_tests.support import histo_here

pytestmark = pytest.mark.slow


def test_materialize_all_on_a_new_study_is_green_and_ends_in_the_report(tmp_path):
    write_slides(tmp_path / "slides").write_csv(tmp_path / "slides.csv")
    create_study(
        study := tmp_path / "study", tmp_path / "slides.csv", tmp_path / "slides", encoder="resnet18"
    )
    add_settings(study, {"tiling": {"widths": [224]}})

    with (
        dagster_ui(study) as url,
        browser_page() as page,
        dg.DagsterInstance.from_config(str(study / ".dagster")) as instance,
    ):
        wait_for(lambda: instance.get_dynamic_partitions("slide"), "the sensor")
        page.goto(f"{url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Launch").click()
        wait_for(instance.get_backfills, "the backfill", seconds=60)
        page.goto("about:blank")
        wait_for(lambda: instance.get_backfills()[0].status.name != "REQUESTED", "its end", 900, every=3)

        assert instance.get_backfills()[0].status.name == "COMPLETED_SUCCESS"
        assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        (report,) = instance.fetch_materializations(dg.AssetKey("report"), 9).records
        assert "dagster/backfill" in instance.get_run_by_id(report.run_id).tags
        for page_of in (
            "slide_mask?view=partitions&partition=D17-lung",
            "clock?view=partitions&partition=lung",
        ):
            page.goto(f"{url}/assets/{page_of}")
            page.get_by_text("Show Markdown").first.click()
            picture = page.get_by_alt_text("picture")
            assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 200
            page.screenshot(path=tmp_path / f"{page_of[:5]}.png")

    assert pl.read_csv(study / "results" / "metrics.csv")["n_slides"].to_list() == [20]
    assert "Everything is up to date" in histo_here("status", study).output
