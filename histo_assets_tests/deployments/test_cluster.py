"""One study on one cluster. Its tests share the backfill's results."""

import os
import shutil
from functools import cache

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from histo_assets.defs.instance import UNFINISHED
from histo_assets.defs.queueing import JOB_RUN_TAG
from histo_assets.defs.running import run_study
from histo_assets.demo.plan import plan_demo
from histo_assets.demo.study import add_settings, write_slide_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.deployments.cluster import deployed
from histo_assets_tests.deployments.kubelet import gpus_of

pytestmark = pytest.mark.slow

N_DONORS = int(os.environ.get("HISTO_TEST_DONORS", "11"))
"""80 makes it the whole demo."""
BAD, MODEL_STEP = "cut-short", "features"
LOSSES = [("slide_mask", None, "kill"), ("features/resnet18", MODEL_STEP, "kill")]
"""The asset, the step (None for the run's own pod), and how. The whole demo has batches enough for more."""
if N_DONORS >= 80:
    LOSSES += [
        ("features/resnet18", *how) for how in [(MODEL_STEP, "evict"), (None, "evict"), (None, "kill")]
    ]
STAGES = [{"path": path} for path in (["slide_mask"], ["slide_tiles"], ["features", "resnet18"])]
POD = {
    "gpus": 2,
    "cpus": 6,
    "memory": "20Gi",
    "shared_memory": "3Gi",
    "scratch": "50Gi",
    "node_selector": {"example.org/gpu": "a100"},
    "tolerations": [{"key": "example.org/spot", "value": "true", "effect": "NoSchedule"}],
}
Status = dg.DagsterRunStatus


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    plan = plan_demo(tmp_path_factory.mktemp("data") / "study", N_DONORS)
    write_slide_study(plan)
    slides = plan.inputs / "slides"
    (slides / f"{BAD}.svs").write_bytes((slides / "DEMO-001-0126.svs").read_bytes()[:60_000])
    add_settings(plan.folder, {"embedding": {"device": "cpu"}, "kubernetes": POD})
    return plan.folder


@pytest.fixture(scope="module")
def local_run(study, tmp_path_factory):
    folder = shutil.copytree(study, tmp_path_factory.mktemp("local") / "study")
    assert not run_study(folder).failed
    return folder


@pytest.fixture(scope="module")
def cluster(api, study, local_run, tmp_path_factory):
    with deployed(api, tmp_path_factory.mktemp("cluster"), study.parent) as running:
        yield running


def runs_of(cluster, asset):
    """Oldest first."""
    key = dg.AssetKey.from_user_string(asset)
    return [run for run in cluster.instance.get_runs(ascending=True) if key in (run.asset_selection or ())]


def lose_pod(cluster, study, asset, step, how):
    """In mid-batch. Returns the run, and when each slide that was finished by then had been written."""

    def finished():
        return {path: path.stat().st_mtime_ns for path in (study / "artifacts" / asset).glob("*.stamp.json")}

    keys = cluster.instance.get_dynamic_partitions("slide")

    # A backfill's batches depend on its timing, and some are too short to interrupt.
    @cache
    def run_with_work_left(stamps):
        done = {path.name.removesuffix(".stamp.json") for path in stamps}
        for run in runs_of(cluster, asset):
            first, last = (run.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end"))
            own = set(keys[keys.index(first) : keys.index(last) + 1])
            is_first_try = run.status == Status.STARTED and not run.parent_run_id
            if is_first_try and len(own & done) >= 2 and len(own - done) >= 6:
                return run.run_id
        return None

    run_id = cluster.wait_for(lambda: run_with_work_left(frozenset(finished())), asset, every=0.05)
    getattr(cluster.node, how)(cluster.pods_of(run_id)[step]["metadata"]["name"])
    before = finished()
    cluster.wait_for(lambda: cluster.instance.get_run_by_id(run_id).is_finished, "the run to end", every=2)
    cluster.wait_for(
        lambda: not any(map(cluster.node.is_running, cluster.pods_of(run_id).values())), "its pods"
    )
    return run_id, before


@pytest.fixture(scope="module")
def backfill(cluster, study):
    """All three stages, with pods lost on the way."""
    instance = cluster.instance
    cluster.wait_for(lambda: BAD in instance.get_dynamic_partitions("slide"), "the sensor")
    answer = cluster.ask(
        "mutation($b: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $b) {__typename}}",
        b={"assetSelection": STAGES, "partitionNames": instance.get_dynamic_partitions("slide")},
    )
    assert answer == {"__typename": "LaunchBackfillSuccess"}
    losses = [lose_pod(cluster, study, *loss) for loss in LOSSES]

    def is_done():
        return (
            (study / "results" / "metrics.csv").exists()
            and open_workspace(study).stamps("warehouse")
            and instance.get_backfills()[0].status.name != "REQUESTED"
            and not instance.get_runs_count(dg.RunsFilter(statuses=UNFINISHED))
        )

    cluster.wait_for(is_done, "the results", every=3, seconds=1800)
    return losses


def test_results_equal_a_local_run(backfill, study, local_run):
    for name in ("metrics.csv", "age_gaps.csv"):
        here, there = (pl.read_csv(folder / "results" / name) for folder in (study, local_run))
        assert_frame_equal(here, there, check_exact=True)
    assert len(here) == 3 * N_DONORS


def test_lost_pods_are_retried_and_continue_from_their_finished_slides(backfill, cluster):
    retried = [run.parent_run_id for run in cluster.instance.get_runs()]
    for run_id, finished in backfill:
        # A step that outlives its run's pod may leave nothing to retry.
        assert run_id in retried or cluster.instance.all_logs(
            run_id, of_type=dg.DagsterEventType.STEP_SUCCESS
        )
        assert {path: path.stat().st_mtime_ns for path in finished} == finished
    done = cluster.instance.get_materialized_partitions(dg.AssetKey(["features", "resnet18"]))
    assert done == set(cluster.instance.get_dynamic_partitions("slide")) - {BAD}


def test_a_run_whose_pod_is_lost_at_its_start_starts_in_another(backfill, cluster):
    assert cluster.instance.get_run_record_by_id(cluster.node.run_lost_at_start).start_time


def test_a_bad_slide_is_not_retried(backfill, cluster):
    runs = runs_of(cluster, "slide_mask")
    (failed,) = [run for run in runs if run.tags.get("dagster/failure_reason") == "STEP_FAILURE"]
    assert failed.tags["dagster/will_retry"] == "false"
    assert failed.run_id not in [run.parent_run_id for run in runs]


@pytest.fixture(scope="module")
def cancelled(backfill, cluster, study):
    """Two runs for the pool's one slot, on a node without CUDA. The first is cancelled in the slot."""
    instance = cluster.instance
    add_settings(study, {"embedding": {"device": "auto"}})
    cluster.node.has_free_gpus = False
    first = cluster.launch("__ASSET_JOB", STAGES[2:], "DEMO-001-0126")
    second = cluster.launch("__ASSET_JOB", STAGES[1:], "DEMO-002-0126")
    cluster.wait_for(lambda: MODEL_STEP in cluster.pods_of(first), "the first run's step")
    status_meanwhile = instance.get_run_by_id(second).status
    cluster.ask("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=first)
    cluster.wait_for(lambda: MODEL_STEP in cluster.pods_of(second), "the second run's step")
    cluster.node.has_free_gpus = True
    cluster.wait_for(lambda: instance.get_run_by_id(second).is_finished, "the second run")
    return instance.get_run_by_id(first), status_meanwhile, instance.get_run_by_id(second)


def test_the_pool_holds_a_run_back_until_a_cancel_frees_its_slot(cancelled, cluster, api):
    first, second_meanwhile, _ = cancelled
    assert (first.status, second_meanwhile) == (Status.CANCELED, Status.QUEUED)
    assert MODEL_STEP in cluster.pods_of(first.run_id)
    assert not api.kubectl("get", "jobs,pods", "-oname", f"-ldagster/run-id={first.run_id}").stdout


def test_a_gpu_step_without_cuda_fails_for_good(cancelled, cluster):
    *_, run = cancelled
    (event,) = cluster.instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    assert "finds no CUDA" in event.dagster_event.step_failure_data.error.message
    assert run.status == Status.FAILURE
    assert "dagster/retry_on_asset_or_op_failure" not in run.tags


def test_only_model_steps_get_gpus_and_the_rest_of_their_settings(cancelled, cluster):
    assert cluster.pods_of(cancelled[-1].run_id).keys() == {None, "slide_tiles", MODEL_STEP}
    for run in runs_of(cluster, "cohort") + runs_of(cluster, "clock"):
        assert cluster.pods_of(run.run_id).keys() == {None}
    of_backfill = cluster.instance.get_runs(
        dg.RunsFilter.for_backfill(cluster.instance.get_backfills()[0].backfill_id)
    )
    assert any(MODEL_STEP in cluster.pods_of(run.run_id) for run in of_backfill)
    for pod in cluster.node.pods.values():
        spec, step = pod["spec"], pod["metadata"]["labels"].get("dagster/op")
        taints = {
            toleration["key"] for toleration in spec["tolerations"] if "node.kub" not in toleration["key"]
        }
        shared = [volume["emptyDir"] for volume in spec["volumes"] if volume["name"] == "shm"]
        got = (gpus_of(pod), spec.get("nodeSelector"), taints, shared)
        if step == MODEL_STEP:
            memory = [{"medium": "Memory", "sizeLimit": "3Gi"}]
            assert got == (2, POD["node_selector"], {"example.org/spot", "nvidia.com/gpu"}, memory)
            wanted = {"cpu": "6", "memory": "20Gi", "ephemeral-storage": "50Gi", "nvidia.com/gpu": "2"}
            assert spec["containers"][0]["resources"] == {"requests": wanted, "limits": wanted}
        else:
            assert got == (0, None, set(), [])
        assert spec["securityContext"]["runAsUser"] == 1000
        assert not (step and any("projected" in volume for volume in spec["volumes"]))


def test_a_named_job_launches_a_gpu_job(cancelled, cluster, study):
    instance, slide = cluster.instance, "DEMO-003-0126"
    add_settings(study, {"embedding": {"device": "cpu"}})
    (study / "artifacts" / "features" / "resnet18" / f"{slide}.h5").unlink()
    job = cluster.launch("embed_slides")
    cluster.wait_for(lambda: instance.get_run_by_id(job).is_finished, "the job", every=2, seconds=600)
    assert instance.get_run_by_id(job).is_success
    (batch,) = instance.get_runs(dg.RunsFilter(tags={JOB_RUN_TAG: job}))
    assert [gpus_of(cluster.pods_of(job)[None]), gpus_of(cluster.pods_of(batch.run_id)[MODEL_STEP])] == [0, 2]
    assert slide in open_workspace(study).stamps("features/resnet18")
    cluster.wait_for(lambda: open_workspace(study).stamps("warehouse"), "the results", every=3)
