import dagster as dg
import polars as pl
import pytest

from histo_assets.demo.plan import plan_demo
from histo_assets.demo.study import add_settings, write_slide_study
from histo_assets_tests.defs.serving import browser_page, dagster_ui, statuses, wait_for
from histo_assets_tests.support import histo

pytestmark = pytest.mark.slow

BAD = "DEMO-005-0226"


def test_a_backfill_from_the_browser_survives_a_corrupt_slide_and_ends_in_clocks(tmp_path):
    plan = plan_demo(study := tmp_path / "study", n_donors=11)
    write_slide_study(plan)
    add_settings(study, {"tiling": {"widths": [224]}})
    bad = plan.inputs / "slides" / f"{BAD}.svs"
    bad.write_bytes(bad.read_bytes()[:60_000])
    keys = plan.slides["slide_id"].to_list()
    good = dict.fromkeys(set(keys) - {BAD}, "MATERIALIZED")
    metrics = study / "results" / "metrics.csv"

    with (
        dagster_ui(study) as url,
        browser_page() as page,
        dg.DagsterInstance.from_config(str(study / ".dagster")) as instance,
    ):
        wait_for(lambda: len(instance.get_dynamic_partitions("slide")) == len(keys), "the sensor")
        page.goto(f"{url}/locations/histo_assets.definitions/asset-groups/slides/lineage")
        page.get_by_text("slide_tiles").first.wait_for()
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Launch").click()
        wait_for(instance.get_backfills, "the backfill", seconds=60)
        page.goto("about:blank")
        wait_for(lambda: metrics.exists() and len(pl.read_csv(metrics)) == 3, "the clocks", seconds=600)

        assert statuses(instance, "slide_mask", keys) == good | {BAD: "FAILED"}
        assert statuses(instance, "features/resnet18", keys) == good
        assert instance.get_materialized_partitions(dg.AssetKey("clock")) == {
            "liver",
            "lung",
            "muscle-skeletal",
        }
        page.goto(f"{url}/assets/slide_mask?view=partitions&partition={BAD}")
        page.get_by_text("View logs").click()
        page.get_by_text("truncated").first.wait_for()

    assert pl.read_csv(metrics)["n_slides"].to_list() == [11, 10, 11]
    assert f"slide_mask {BAD}: truncated" in histo("status", study).stdout
