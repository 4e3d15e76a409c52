"""What the machine offers. The only reader of environment variables."""

import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from histo_assets.errors import HistoError

STUDY_VARIABLE = "HISTO_STUDY"
GPU_VARIABLE = "HISTO_POD_GPUS"


def served_study() -> Path:
    if not (folder := os.environ.get(STUDY_VARIABLE)):
        raise HistoError(f"Set {STUDY_VARIABLE} to a study folder, or use `histo ui STUDY`.")
    return Path(folder)


def cache_folder() -> Path:
    """Where converted models are kept between runs."""
    return Path(os.environ.get("HISTO_CACHE") or user_cache_path("histo-assets"))


def was_given_gpu() -> bool:
    """Whether this process is a step whose Kubernetes pod asked for a GPU."""
    return os.environ.get(GPU_VARIABLE, "0") != "0"


def child_environment(**variables: str) -> dict[str, str]:
    return {**os.environ, **variables}


def disable_telemetry() -> None:
    """Must run before huggingface_hub is imported, which reads the variable once."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@cache
def usable_cores() -> int:
    """Cores that this process may use: joblib honours CPU affinity and the container's quota."""
    from joblib import cpu_count

    return int(cpu_count())
