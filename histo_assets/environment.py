"""What the machine offers. The only reader of environment variables."""

import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from histo_assets.errors import HistoError

STUDY_VARIABLE = "HISTO_STUDY"
GPU_VARIABLE = "HISTO_POD_GPUS"

_DAY_S = 24 * 3600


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


def configure_model_hub() -> None:
    """Must run before huggingface_hub is imported, which reads its variables once."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # Mirrors advise a timeout of decades, and over 24 days overflows in the hub's HTTP client.
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if (seconds := os.environ.get(name, "")).isdigit():
            os.environ[name] = str(min(int(seconds), _DAY_S))


@cache
def usable_cores() -> int:
    """Cores that this process may use: joblib honours CPU affinity and the container's quota."""
    from joblib import cpu_count

    return int(cpu_count())
