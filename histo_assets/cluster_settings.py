"""What the pod of a step that runs a model gets on Kubernetes."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from histo_assets.settings import Settings

NVIDIA_GPU = "nvidia.com/gpu"


def _is_size(text: str) -> str:
    # Kubernetes would read "16" as 16 bytes, and "16m" as thousandths of a byte.
    if not re.fullmatch(r"\d+(\.\d+)?[MGT]i?", text):
        raise ValueError('give a size such as "512Mi" or "16Gi"')
    return text


Size = Annotated[str, AfterValidator(_is_size)]


class Toleration(Settings):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""

    @model_validator(mode="after")
    def _is_accepted_by_kubernetes(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("the operator Exists takes no value")
        if self.operator == "Equal" and not self.key:
            raise ValueError("the operator Equal needs a key")
        return self


class KubernetesSettings(Settings):
    gpus: NonNegativeInt = 1
    """0 runs models on the CPU."""
    gpu_resource: str = Field(NVIDIA_GPU, pattern=r"^[a-z0-9.-]+/[\w.-]+$")
    cpus: float = Field(3, ge=1)
    """With the default memory, fits the smallest GPU nodes: 4 cores and 16 GB."""
    memory: Size = "11Gi"
    shared_memory: Size = "2Gi"
    scratch: Size = "30Gi"
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    """Besides that of the usual taint on GPU nodes."""
    runtime_class: str | None = None
