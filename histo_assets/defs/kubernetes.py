"""Where a run's steps are executed, and what their pods get on Kubernetes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dagster as dg

from histo_assets.cluster_settings import NVIDIA_GPU, KubernetesSettings, Toleration
from histo_assets.defs.liveness import process_tag
from histo_assets.defs.resources import StudyResource
from histo_assets.engine.step import Step
from histo_assets.engine.workspace import Workspace
from histo_assets.environment import GPU_VARIABLE, was_given_gpu
from histo_assets.errors import HistoError
from histo_assets.study import Study

_MODEL_TAG = "histo/runs_a_model"

_STEP_PODS = {
    # The pool counts runs, so a run must not hold more than one step's GPUs.
    "tag_concurrency_limits": [{"key": _MODEL_TAG, "limit": 1}],
    "max_concurrent": 8,
    # A step's Job goes when its run's pod does.
    "enable_owner_references": True,
    "step_k8s_config": {
        # Models may run code that came with their weights.
        "pod_spec_config": {"automount_service_account_token": False},
        "job_spec_config": {"backoff_limit": 0},
    },
}


def op_options(study: Study, step: Step) -> dict[str, Any]:
    """Arguments for the step's `multi_asset`. Unlike a job's tags, these also count in backfills."""
    if not step.runs_a_model:
        return {}
    return {"op_tags": {_MODEL_TAG: "true", "dagster-k8s/config": _model_pod(study.kubernetes)}}


def _model_pod(settings: KubernetesSettings) -> dict[str, Any]:
    # Threads are counted from the CPU limit. Without one, there would be a thread for each core of the node.
    resources = {
        "cpu": f"{settings.cpus:g}",
        "memory": settings.memory,
        "ephemeral-storage": settings.scratch,
    }
    tolerations = list(settings.tolerations)
    if settings.gpus:
        resources[settings.gpu_resource] = str(settings.gpus)
        tolerations.append(Toleration(key=NVIDIA_GPU, operator="Exists", effect="NoSchedule"))
    return {
        "container_config": {
            "resources": {"requests": resources, "limits": resources},
            "env": [{"name": GPU_VARIABLE, "value": str(settings.gpus)}],
            "volume_mounts": [{"name": "shm", "mount_path": "/dev/shm"}],
        },
        "pod_spec_config": {
            "node_selector": settings.node_selector,
            "tolerations": [toleration.model_dump() for toleration in tolerations],
            "volumes": [
                {"name": "shm", "empty_dir": {"medium": "Memory", "size_limit": settings.shared_memory}}
            ],
        }
        | ({"runtime_class_name": settings.runtime_class} if settings.runtime_class else {}),
    }


class GpuCheckedStudy(StudyResource):
    """The study, with the settings that one run may change."""

    def workspace(self) -> Workspace:
        """Fails before any slide is tried, so that none is blamed for the node's fault."""
        from histo_assets.encoders.opening import torch_device

        workspace = super().workspace()
        if was_given_gpu() and workspace.study.embedding.device != "cpu":
            try:
                torch_device("cuda")
            except HistoError as error:
                raise dg.Failure(
                    f"This pod was given a GPU, but finds no CUDA to use. {error} To do without GPUs, "
                    "set `gpus = 0` under [kubernetes] in study.toml.",
                    allow_retries=False,
                ) from None
        return workspace


@dg.executor(name="study", config_schema=dg.in_process_executor.config_schema.as_field())
def study_executor(context: dg.InitExecutorContext) -> dg.Executor:
    # Steps spread over the cores by themselves, and a process for each would only add start-up time.
    in_process = _create(dg.in_process_executor, context)
    return _StudyExecutor(context, in_process)


def is_on_kubernetes(instance: dg.DagsterInstance) -> bool:
    # By name, since dagster-k8s is an extra.
    return type(instance.run_launcher).__module__.startswith("dagster_k8s")


class _StudyExecutor(dg.Executor):
    """On Kubernetes, a pod for each step if the run has a model step. Otherwise one process does it all.

    A lost step pod is made good by retrying the run. A step's own retry would hang if its pod had been lost
    while starting, since the next pod refuses to run without a record of the first attempt.
    """

    def __init__(self, context: dg.InitExecutorContext, in_process: dg.Executor) -> None:
        self._context, self._in_process = context, in_process

    @property
    def retries(self) -> Any:
        return self._in_process.retries

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        instance = self._context.instance
        add_tags = partial(instance.add_run_tags, plan_context.run_id)
        # Other launchers watch their runs themselves, and a sensor may not see their machines' locks.
        if isinstance(instance.run_launcher, dg.DefaultRunLauncher):
            add_tags(process_tag(instance))
        if not is_on_kubernetes(instance):
            yield from self._in_process.execute(plan_context, execution_plan)
            return
        from dagster_k8s import k8s_job_executor

        chosen = self._in_process
        steps = map(execution_plan.get_step_by_key, execution_plan.step_keys_to_execute)
        if any(_MODEL_TAG in step.tags for step in steps):
            chosen = _create(k8s_job_executor, self._context, **_STEP_PODS)
        for event in chosen.execute(plan_context, execution_plan):
            # A slide's own fault ends in a Failure, and would only happen again.
            if event.is_step_failure and not event.step_failure_data.user_failure_data:
                add_tags({"dagster/retry_on_asset_or_op_failure": "true"})
            yield event


def _create(definition: dg.ExecutorDefinition, context: dg.InitExecutorContext, **config: Any) -> dg.Executor:
    assert definition.executor_creation_fn
    return definition.executor_creation_fn(
        dg.InitExecutorContext(
            context.job, definition, {**context.executor_config, **config}, context.instance
        )
    )
