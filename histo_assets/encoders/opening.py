"""Put an encoder on the best runtime that the machine has."""

import logging
from functools import cache

from histo_assets.encoders.gpu_driver import gpu_driver, gpu_fault
from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.environment import cache_folder
from histo_assets.errors import DiskFullError, TemporaryError, is_temporary
from histo_assets.recipe import Device, Precision


@cache
def open_encoder(spec: EncoderSpec, device: Device = "auto", precision: Precision = "auto") -> Encoder:
    """Kept for the life of the process, so that a model loads once for any number of slides."""
    if torch_device(device) == "cuda":
        from histo_assets.encoders.gpu import open_on_gpu

        return open_on_gpu(spec, precision)
    from histo_assets.encoders.cpu import ConversionError, open_on_cpu

    try:
        return open_on_cpu(spec, precision)
    except ConversionError as error:
        if is_temporary(error):
            raise
        logging.getLogger(__name__).warning("OpenVINO cannot convert %s; running it on torch.", spec.name)
    except RuntimeError as error:
        # All that OpenVINO says of a failed write. It then deletes the file, so the disk has room again.
        if "iostream error" in str(error):
            raise DiskFullError(cache_folder()) from error
        raise
    from histo_assets.encoders.torch_runtime import open_with_torch

    return open_with_torch(spec, precision)


def torch_device(device: Device) -> str:
    """A GPU that is there but cannot be used is an error: on the CPU, the work would take weeks."""
    if device == "cpu":
        return "cpu"
    if driver := gpu_driver():
        if fault := gpu_fault(driver):
            raise TemporaryError(f"{fault} To do without the GPU, use the device `cpu`.")
        return "cuda"
    if device == "cuda":
        raise TemporaryError("CUDA was asked for, but there is no GPU. Check its driver, or use `auto`.")
    return "cpu"
