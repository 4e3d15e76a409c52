"""How a step runs on Kubernetes."""

from typing import Any

import dagster as dg

from histo_assets.steps.step import Step
from histo_assets.study import Study


def op_options(study: Study, step: Step) -> dict[str, Any]:
    """Arguments for the step's `multi_asset`."""
    if not step.runs_a_model:
        return {}
    resources = {"limits": {"nvidia.com/gpu": study.kubernetes.gpus}}
    return {"op_tags": {"dagster-k8s/config": {"container_config": {"resources": resources}}}}


def executor(study: Study) -> dg.ExecutorDefinition:
    # Steps spread over the cores by themselves, and a process for each would only add start-up time.
    return dg.in_process_executor
