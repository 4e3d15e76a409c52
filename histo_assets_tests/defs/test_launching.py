"""One edit through each way of launching work."""

import logging
import shutil
from pathlib import Path

import dagster as dg
import pytest

from histo_assets.defs.factory import build_definitions, code_location
from histo_assets.defs.instance import open_instance
from histo_assets.defs.running import run_study
from histo_assets.demo.study import add_settings
from histo_assets.engine.status import progress
from histo_assets.engine.step import STUDY
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.defs.serving import statuses
from histo_assets_tests.reliability.tiny import results
from histo_assets_tests.stored.make import write_slides
from histo_assets_tests.support import feature_study

pytestmark = pytest.mark.slow

SLIDES = [f"D{number:02}-lung" for number in range(14)]
STAGES, BAD = ("slide_mask", "slide_tiles", "features/resnet18"), SLIDES[6]
RANGE = "dagster/asset_partition_range_"
BACKFILL = "mutation($b: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $b) {__typename}}"
LOCATION = """
from pathlib import Path
from histo_assets.defs.factory import build_definitions
defs = build_definitions(Path({!r}))
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = tmp_path_factory.mktemp("finished")
    write_slides(study / "slides").head(len(SLIDES)).write_csv(study / "slides.csv")
    create_study(study, study / "slides.csv", study / "slides", encoder="resnet18")
    add_settings(study, {"tiling": {"widths": [224]}, "clock": {"permutations": 20}})
    assert not run_study(study).failed
    return study


def edited(finished, folder):
    """New pixels for slides that lie apart, so that they take several batches, and one bad slide."""
    study = shutil.copytree(finished, folder / "study")
    for slide, donor in ((1, 15), (2, 16), (9, 17), (13, 18)):
        shutil.copy(study / f"slides/D{donor}-lung.svs", study / f"slides/{SLIDES[slide]}.svs")
    (study / f"slides/{BAD}.svs").write_text("not a slide at all")
    add_settings(study, {"clock": {"folds": 3}})
    return study


def materialise(defs, instance, assets, tags=None):
    selection = dg.AssetSelection.assets(*assets)
    options = {"instance": instance, "resources": defs.resources, "tags": tags, "raise_on_error": False}
    return dg.materialize(defs.assets, selection=selection, **options)


def follow_sensors(defs, instance, *names):
    """As the daemon would, until they ask for nothing more."""
    is_active = True
    while is_active:
        is_active = False
        for name in names:
            with dg.build_sensor_context(instance, definitions=defs, resources=defs.resources) as context:
                tick = defs.resolve_sensor_def(name).evaluate_tick(context)
            assert "serves" not in (tick.skip_message or ""), tick.skip_message
            for change in tick.dynamic_partitions_requests or ():
                if isinstance(change, dg.AddDynamicPartitionsRequest):
                    instance.add_dynamic_partitions(change.partitions_def_name, change.partition_keys)
                else:
                    for key in change.partition_keys:
                        instance.delete_dynamic_partition(change.partitions_def_name, key)
            for request in tick.run_requests or ():
                materialise(defs, instance, request.asset_selection, request.tags)
            if is_active := bool(tick.run_requests or tick.dynamic_partitions_requests):
                break


def by_job(defs, instance):
    defs.resolve_job_def("run_everything").execute_in_process(instance=instance, raise_on_error=False)


def by_sensors(defs, instance):
    follow_sensors(defs, instance, "process_slides", "update_results")


def by_button(defs, instance):
    """Each asset in turn, over the partitions that have something to offer."""
    workspace = open_workspace(Path(defs.resources["study"].folder))
    whole_study = []
    for step in workspace.steps.values():
        key = dg.AssetKey.from_user_string(step.name)
        if step.scope is STUDY:
            whole_study.append(key)
            continue
        if whole_study:
            materialise(defs, instance, whole_study)
            whole_study = []
        keys = instance.get_dynamic_partitions(step.scope.name)
        for part in [keys[:6], keys[7:]] if step.name in STAGES[1:] else [keys]:
            materialise(defs, instance, [key], {RANGE + "start": part[0], RANGE + "end": part[-1]})
    materialise(defs, instance, whole_study)


def by_backfill(defs, instance):
    """By the daemon's own code, without its half minute between rounds. Its runs are done here."""
    from dagster._core.definitions.reconstruct import ReconstructableRepository
    from dagster._core.execution.api import execute_run
    from dagster._core.remote_origin import InProcessCodeLocationOrigin
    from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget
    from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._daemon.backfill import execute_backfill_iteration
    from dagster_graphql.test.utils import execute_dagster_graphql

    study = Path(defs.resources["study"].folder)
    (file := study.with_name("location.py")).write_text(LOCATION.format(str(study)))
    origin = InProcessCodeLocationOrigin(LoadableTargetOrigin(python_file=str(file), attribute="defs"))
    with WorkspaceProcessContext(instance, InProcessTestWorkspaceLoadTarget(origin)) as context:
        stages = [{"path": stage.split("/")} for stage in STAGES]
        variables = {"b": {"assetSelection": stages, "partitionNames": SLIDES}}
        execute_dagster_graphql(context.create_request_context(), BACKFILL, variables)
        while instance.get_backfills()[0].status.name == "REQUESTED":
            assert not any(execute_backfill_iteration(context, logging.getLogger()))
            for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED])):
                run = run.with_status(dg.DagsterRunStatus.STARTING)
                job = ReconstructableRepository.for_file(str(file), "defs").get_reconstructable_job(
                    run.job_name
                )
                assets, checks = run.asset_selection, run.asset_check_selection
                execute_run(
                    job.get_subset(asset_selection=assets, asset_check_selection=checks), run, instance
                )
    follow_sensors(defs, instance, "update_results")


def outcome(study):
    with open_instance(study) as instance:
        shown = {stage: statuses(instance, stage, SLIDES) for stage in STAGES}
        latest = {
            (stage, record.partition_key): record.asset_materialization.tags["dagster/data_version"]
            for stage in (*STAGES, "clock", "results")
            for record in instance.fetch_materializations(
                dg.AssetKey.from_user_string(stage), 1000, ascending=True
            ).records
        }
    workspace = open_workspace(study)
    for stage in (*STAGES, "clock", "results"):
        for key, stamp in workspace.stamps(stage).items():
            assert latest[stage, key or None] == stamp.fingerprint
    return results(study), progress(workspace).rows(), shown


@pytest.fixture(scope="module")
def by_command(finished, tmp_path_factory):
    summary = run_study(study := edited(finished, tmp_path_factory.mktemp("command")))
    assert [summary.built[stage] for stage in STAGES] == [4, 4, 4]
    assert [failure.key for failure in summary.failed] == [BAD]
    return outcome(study)


@pytest.mark.parametrize("launch", [by_job, by_sensors, by_button, by_backfill])
def test_an_edit_ends_the_same_however_the_work_is_launched(finished, by_command, tmp_path, launch):
    study = edited(finished, tmp_path)
    with open_instance(study) as instance:
        launch(build_definitions(study), instance)
    assert outcome(study) == by_command
    assert by_command[2]["slide_mask"] == dict.fromkeys(SLIDES, "MATERIALIZED") | {BAD: "FAILED"}


def test_two_studies_share_an_instance_that_has_other_work(tmp_path):
    @dg.job
    def the_labs_own():
        pass

    studies = [feature_study(tmp_path / name, 12).folder for name in ("Lung 2026", "second")]
    add_settings(studies[1], {"exclude": {"tissues": {"Lung": "pale"}}})
    with dg.instance_for_test() as instance:
        instance.create_run_for_job(the_labs_own, status=dg.DagsterRunStatus.STARTED)
        for study, prefix in zip(studies, ("lung_2026", "second"), strict=True):
            dg.Definitions.validate_loadable(defs := code_location(study))
            follow_sensors(defs, instance, f"{prefix}_update_results")
        for prefix, tissues in (("lung_2026", ["liver", "lung"]), ("second", ["liver"])):
            expected = [*tissues, "muscle-skeletal"]
            assert instance.get_dynamic_partitions(f"{prefix}_tissue") == expected
            assert instance.get_materialized_partitions(dg.AssetKey([prefix, "clock"])) == set(expected)
        with pytest.raises(AssertionError, match="Give each study a prefix"):
            follow_sensors(code_location(studies[1], "lung_2026"), instance, "lung_2026_update_results")
    assert all((study / "results" / "report.html").exists() for study in studies)
