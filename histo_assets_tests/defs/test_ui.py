"""Named jobs, Launchpad settings, and what the assets' pages show."""

import shutil

import dagster as dg
import polars as pl
import pytest
from markdown_it import MarkdownIt

from histo_assets.defs import pictures
from histo_assets.defs.descriptions import as_text
from histo_assets.defs.factory import build_definitions
from histo_assets.defs.instance import dagster_home
from histo_assets.demo.study import add_settings
from histo_assets.engine.building import Outcome
from histo_assets.engine.workspace import State
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.defs.serving import statuses
from histo_assets_tests.stored.make import write_slides
from histo_assets_tests.support import build_all, feature_study

pytestmark = pytest.mark.slow

HOSTILE = "<script>alert(1)</script> **b** [x](javascript:alert(1)) ![i](x.png) _u_ &lt; ~~s~~ \\"
BAD = "D07-lung"


def launch(study, job, **settings):
    config = {"resources": {"study": {"config": settings}}}
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        job = build_definitions(study).resolve_job_def(job)
        return job.execute_in_process(config, instance, raise_on_error=False)


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.error.message


def logged(study, asset):
    """By partition, the metadata of its latest materialisation."""
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        found = instance.fetch_materializations(dg.AssetKey.from_user_string(asset), 1000, ascending=True)
    return {record.partition_key: record.asset_materialization.metadata for record in found.records}


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """After `fit_clocks` too early, and then `embed_slides`, with one bad slide."""
    study = tmp_path_factory.mktemp("study")
    write_slides(study / "slides").head(12).write_csv(study / "slides.csv")
    (study / "slides" / f"{BAD}.svs").write_text("not a slide at all")
    create_study(study, study / "slides.csv", study / "slides", encoder="resnet18")
    (study / "incoming").mkdir()
    cohort = {"slides": "incoming", "clocks": ["Lung"]}
    add_settings(study, {"tiling": {"widths": [224]}, "cohorts": {HOSTILE: cohort}})
    return study, launch(study, "fit_clocks"), launch(study, "embed_slides", precision="fp32")


@pytest.fixture
def study(embedded, tmp_path):
    return shutil.copytree(embedded[0], tmp_path / "study")


def test_a_job_names_its_bad_slide_and_finishes_the_rest(embedded):
    study, too_early, embedding = embedded
    assert "Run embed_slides first" in failure(too_early)
    assert f"1 failed, and the rest is done: slide_mask {BAD} (unsupported" in failure(embedding)
    features = logged(study, "features/resnet18")
    assert len(features) == 11
    assert {metadata["precision"].value for metadata in features.values()} == {"fp32"}
    assert len(open_workspace(study).stamps("features/resnet18")) == 11


def test_every_slides_mask_has_a_small_picture(embedded):
    shown = [metadata["picture"].value for metadata in logged(embedded[0], "slide_mask").values()]
    assert len(shown) == 11
    assert all(text.startswith("![picture](data:image/webp") and len(text) < 20_000 for text in shown)


def test_recomputing_clocks_leaves_the_slides_alone(study):
    build_all(study, "clock", check=False)
    assert launch(study, "fit_clocks", recompute=True).success
    assert logged(study, "clock")["lung"]["recomputed"].value
    assert logged(study, "age_gaps")["lung"]["picture"].value.startswith("![picture](data:image/svg")
    assert logged(study, "results")[None]["accuracy"].records[0].data["n_slides"] == 11
    assert [label for label in logged(study, "report")[None] if "picture" in label] == ["picture accuracy"]
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        assert len(instance.fetch_materializations(dg.AssetKey("slide_tiles"), 100).records) == 11
    workspace = open_workspace(study)
    assert workspace.state(workspace.steps["results"]) is State.FRESH


def test_a_recompute_that_fails_leaves_its_slides_materialised(study, monkeypatch):
    monkeypatch.setattr("histo_assets.slides.tiles.place_tiles", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in failure(launch(study, "tile_slides", recompute=True))
    fresh = list(open_workspace(study).stamps("slide_tiles"))
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        assert statuses(instance, "slide_tiles", fresh) == dict.fromkeys(fresh, "MATERIALIZED")
    assert len(fresh) == 11


@pytest.mark.parametrize("settings", [{"device": "gpu"}, {"recompute": "yes"}, {"folder": "elsewhere"}])
def test_the_launchpad_refuses_other_settings(embedded, settings):
    with pytest.raises(dg.DagsterInvalidConfigError):
        launch(embedded[0], "check_tables", **settings)


@pytest.mark.parametrize("ages", ["from dbGaP", "of GTEx, copied", "of one's own"])
def test_donors_points_are_shown_only_without_protected_ages(tmp_path, monkeypatch, ages):
    plan = feature_study(study := tmp_path / "study", n_donors=12)
    if ages != "from dbGaP":
        settings = study / "study.toml"
        settings.write_text("".join(x for x in settings.open() if not x.startswith("dbgap_")))
    if ages == "of GTEx, copied":
        for name, read in (("metadata.csv", pl.read_csv), ("features.parquet", pl.read_parquet)):
            table = read(plan.inputs / name).with_columns(pl.col("slide_id").str.replace("DEMO", "GTEX"))
            (table.write_csv if name.endswith("csv") else table.write_parquet)(plan.inputs / name)
    add_settings(study, {"validation": {"transfer": True, "regressors": ["ridge"], "tissues": ["Lung"]}})
    build_all(study, "clock,clock_transfer,regressor_comparison")
    workspace = open_workspace(study)

    def picture(name):
        ((key, stamp),) = workspace.stamps(name).items()
        outcome = Outcome(workspace.steps[name], key, stamp, was_built=True)
        return type(pictures.Pictures(workspace).of(outcome)["picture"])

    assert picture("clock_transfer") is dg.MarkdownMetadataValue
    is_open = ages == "of one's own"
    clock = Outcome(workspace.steps["clock"], "lung", workspace.stamps("clock")["lung"], was_built=True)
    assert bool(pictures.Pictures(workspace).of(clock)) is is_open
    assert picture("regressor_comparison") is (dg.MarkdownMetadataValue if is_open else dg.PathMetadataValue)
    monkeypatch.setattr(pictures, "MAX_BYTES", 1000)
    assert picture("clock_transfer") is dg.PathMetadataValue


@pytest.mark.parametrize("name", [HOSTILE, "a\n\n# b", "`<b>` | __c__", "<https://a.b>", "snake_case"])
def test_a_name_in_a_description_stays_text(name):
    _, paragraph, _ = MarkdownIt("commonmark").enable("strikethrough").parse(as_text(f"Of {name}."))
    assert [(part.type, part.content) for part in paragraph.children] == [
        ("text", f"Of {' '.join(name.split())}.")
    ]
