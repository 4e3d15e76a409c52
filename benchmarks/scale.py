"""A study with as many slides as GTEx, each tiny, so that only the bookkeeping costs anything.

python -m benchmarks.scale "GTEx Portal.csv" [--share 0.1]
"""

import argparse
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dagster as dg
import numpy as np
import polars as pl
import requests

from benchmarks.interfaces import histo
from benchmarks.measuring import WORK, Row, seconds
from histo_assets.defs.factory import build_definitions
from histo_assets.defs.resources import StudyResource
from histo_assets.defs.running import run_study
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.study import add_settings
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.studies import batches
from histo_assets.studies.creation import create_study
from histo_assets.tables.metadata import read_metadata
from histo_assets_tests.defs.serving import browser_page, dagster_ui, wait_for

_ENCODER = 'name = "tiny"\nsource = "resnet18.a1_in1k"\ninput_px = 32\n'
_SIDE_PX = 480
_STAGES, _BACKFILLED = ("slide_mask", "slide_tiles", "features/tiny"), 2000
_SLIDES_GRAPH = "locations/histo_assets.definitions/asset-groups/slides/lineage"
_BACKFILL = """mutation($backfill: LaunchBackfillParams!) {
  launchPartitionBackfill(backfillParams: $backfill) { __typename }
}"""


def make_study(folder: Path, portal: Path, share: float) -> None:
    """Real ids, tissues, donors and age brackets, with drawn slides."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "slides").mkdir(parents=True)
    table = pl.read_csv(portal, infer_schema=False).sample(fraction=share, seed=0)
    table.write_csv(folder / "table.csv")
    rng = np.random.default_rng(0)
    drawn: dict[str, Path] = {}
    for slide_id, donor, age in (
        read_metadata(folder / "table.csv").select("slide_id", "donor_id", "age").rows()
    ):
        path = folder / "slides" / f"{slide_id}.svs"
        # One drawing for each donor: those who shared one would count as a single donor.
        if (twin := drawn.setdefault(donor, path)) is path:
            write_picture_as_svs(
                path, paint_slide(TISSUES["Liver"], age, _SIDE_PX, rng), MPP, downsamples=(4,)
            )
        else:
            shutil.copyfile(twin, path)
    (folder / "tiny.toml").write_text(_ENCODER)
    create_study(folder, folder / "table.csv", folder / "slides", encoder="tiny.toml")
    settings = (folder / "study.toml").read_text()
    (folder / "study.toml").write_text(settings[: settings.index("[exclude.slides]")])
    add_settings(folder, {"tiling": {"widths": [224]}})


def slide_stages(folder: Path) -> Iterator[Row]:
    """Whatever is not the building of an artifact counts as Dagster's."""
    build, building, n_slides = batches.build, 0.0, _n_slides(folder)

    def timed(*arguments: Any, **options: Any) -> Any:
        nonlocal building
        building -= time.perf_counter()
        outcomes = build(*arguments, **options)
        building += time.perf_counter()
        return outcomes

    with patch.object(batches, "build", timed):
        start = time.perf_counter()
        summary = run_study(folder, "features")
        total = time.perf_counter() - start
    assert summary.built["features/tiny"] == n_slides, summary.failed[:1]
    yield Row(
        f"Three stages, {n_slides:,} slides",
        f"{total:,.0f} s",
        f"{building:,.0f} s (the work alone)",
        f"{(total - building) / n_slides:.3f} s a slide",
    )


def commands(folder: Path) -> Iterator[Row]:
    for label, arguments in {
        "`histo run`, from features to the report": ["run", folder],
        "`histo run` with nothing to do": ["run", folder],
        "`histo status`": ["status", folder],
        "`histo sql`": ["sql", folder, "SELECT count(*) FROM slide_ages"],
    }.items():
        yield Row(label, f"{histo(*arguments):.1f} s")


def sensors(folder: Path) -> Iterator[Row]:
    definitions = build_definitions(folder)
    resources = {"study": StudyResource(folder=str(folder))}
    with dg.DagsterInstance.from_config(str(folder / ".dagster")) as instance:
        for sensor in definitions.sensors or []:
            with dg.build_sensor_context(instance, definitions=definitions, resources=resources) as context:
                taken = seconds(partial(definitions.resolve_sensor_def(sensor.name).evaluate_tick, context))
            yield Row(f"A tick of `{sensor.name}`", f"{taken:.1f} s", "60 s (its time-out)")


def pages(folder: Path) -> Iterator[Row]:
    """In a real browser, until the page shows its data."""
    count = f"{_n_slides(folder):,}"
    shown = {
        "The asset catalogue": ("assets", "age_gaps"),
        "The graph of the slide assets": (_SLIDES_GRAPH, count),
        "An asset's page": ("assets/features/tiny", "n_tiles"),
        "Its partitions": ("assets/features/tiny?view=partitions", "GTEX-"),
    }
    with dagster_ui(folder) as url, browser_page() as page:

        def load(path: str, text: str) -> None:
            page.goto(f"{url}/{path}", wait_until="commit")
            page.get_by_text(text).first.wait_for()

        for label, (path, text) in shown.items():
            first, *later = (seconds(partial(load, path, text)) for _ in range(6))
            yield Row(label, f"{np.median(later):.1f} s", f"{first:.1f} s (the first time)")


def backfill(folder: Path) -> Iterator[Row]:
    """Under the daemon. The slides are fresh, so all of the time is Dagster's."""
    with dg.DagsterInstance.from_config(str(folder / ".dagster")) as instance, dagster_ui(folder) as url:
        keys = instance.get_dynamic_partitions("slide")[:_BACKFILLED]
        selection = [{"path": stage.split("/")} for stage in _STAGES]
        variables: dict = {"backfill": {"assetSelection": selection, "partitionNames": keys}}
        start = time.time()
        requests.post(f"{url}/graphql", json={"query": _BACKFILL, "variables": variables}).raise_for_status()
        wait_for(lambda: instance.get_backfills()[0].status.name != "REQUESTED", "the backfill", 3600)
        total, done = time.time() - start, instance.get_backfills()[0]
        runs = instance.get_runs_count(dg.RunsFilter(tags={"dagster/backfill": done.backfill_id}))
    assert done.status.name == "COMPLETED_SUCCESS"
    yield Row(
        f"A backfill of {len(keys):,} slides, in {runs} runs",
        f"{total:.0f} s",
        "",
        f"{total / len(keys):.3f} s a slide",
    )


def _n_slides(folder: Path) -> int:
    return len(list((folder / "slides").iterdir()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("portal", type=Path, help="GTEx's table of slides: `histo fetch slide-table`.")
    parser.add_argument("--share", type=float, default=1, help="Of the slides, to use.")
    sections = {own.__name__: own for own in (slide_stages, commands, sensors, pages, backfill)}
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    folder = (WORK / f"scale-{options.share:g}").resolve()
    if "slide_stages" in options.only:
        make_study(folder, options.portal, options.share)
    for name in options.only:
        for row in sections[name](folder):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
