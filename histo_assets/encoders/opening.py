"""Put an encoder on the best runtime that the machine has."""

import ctypes
import logging
from functools import cache

from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.environment import cache_folder, disable_telemetry
from histo_assets.errors import DiskFullError, TemporaryError, is_temporary
from histo_assets.recipe import Device, Precision


@cache
def open_encoder(spec: EncoderSpec, device: Device = "auto", precision: Precision = "auto") -> Encoder:
    """Kept for the life of the process, so that a model loads once for any number of slides."""
    disable_telemetry()
    use_cuda = torch_device(device) == "cuda"
    if not use_cuda:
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

    return open_with_torch(spec, precision, "cuda" if use_cuda else "cpu")


def torch_device(device: Device) -> str:
    if device != "cpu" and has_cuda():
        return "cuda"
    if device == "cuda":
        raise TemporaryError(
            "CUDA was asked for, but torch sees no GPU. Check the driver, or use the device `auto`."
        )
    return "cpu"


def has_cuda() -> bool:
    try:
        # Without the driver there is no need to spend seconds importing torch.
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
