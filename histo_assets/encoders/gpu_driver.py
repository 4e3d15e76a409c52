"""Whether there is an NVIDIA GPU, and whether this torch can use it."""

import ctypes
import warnings
from dataclasses import dataclass

_NO_DEVICE, _STUB_LIBRARY = 100, 34
_LEAST_DRIVER = {12: 525, 13: 580}
"""By major version of CUDA."""


@dataclass(frozen=True)
class Driver:
    cuda_major: int
    """The newest CUDA that it runs."""
    start_error: int = 0


def gpu_driver() -> Driver | None:
    """None if this process is offered no GPU. The driver is asked, since importing torch takes seconds."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    if (error := library.cuInit(0)) in (_NO_DEVICE, _STUB_LIBRARY):
        return None
    library.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
    return Driver(version.value // 1000, error)


def gpu_fault(driver: Driver) -> str | None:
    """What keeps torch from the GPU, with its fix."""
    import torch

    if driver.start_error:
        return f"The GPU's driver does not start (CUDA error {driver.start_error}). Check `nvidia-smi`."
    if not torch.version.cuda:
        return "There is a GPU, but this torch was built without CUDA. Install a CUDA build of torch."
    if (needed := int(torch.version.cuda.partition(".")[0])) > driver.cuda_major:
        return (
            f"This torch is built for CUDA {needed}, and the GPU's driver runs CUDA {driver.cuda_major}. "
            f"Install driver {_LEAST_DRIVER.get(needed, 'a newer one')} or later, or a build of torch for "
            f"CUDA {driver.cuda_major}."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return f"Torch cannot compute on the GPU ({cause}). Free it, or install a torch built for this card."
    return None
