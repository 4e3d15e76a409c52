"""The CPU runtime: OpenVINO, one lane a core. Once a model is converted, torch is never imported."""

import sys
import warnings
from pathlib import Path

import numpy as np
from filelock import FileLock

from histo_assets.encoders.registry import EncoderSpec
from histo_assets.encoders.runtime import Encoder, Lane
from histo_assets.environment import cache_folder, usable_cores
from histo_assets.recipe import EncoderCard, Precision
from histo_assets.store.atomic import write_text
from histo_assets.store.digests import digest

# OpenVINO reports each import to Google Analytics, unless it cannot import its telemetry package.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

_BATCH = 4
_CONVERSION_VERSION = 1


class ConversionError(Exception):
    """The model uses something that OpenVINO cannot express."""


class _Lane:
    def __init__(self, compiled: ov.CompiledModel) -> None:
        self._request = compiled.create_infer_request()
        self.images = self._request.get_input_tensor().data
        self.images[:] = 0

    def run(self) -> np.ndarray:
        self._request.start_async()
        self._request.wait()
        return self._request.get_output_tensor().data


def open_on_cpu(spec: EncoderSpec, precision: Precision) -> Encoder:
    folder = _converted(spec)
    card = EncoderCard.model_validate_json((folder / "card.json").read_bytes())
    core = ov.Core()
    if precision == "auto":
        precision = "bf16" if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "fp32"
    cores = usable_cores()
    compiled = core.compile_model(
        folder / "model.xml",
        "CPU",
        {
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            # Pinned threads of two jobs on one machine would land on the same cores.
            "ENABLE_CPU_PINNING": False,
        },
    )
    # One lane to spare, so that a core never waits for Python to fill its next batch.
    lanes: list[Lane] = [_Lane(compiled) for _ in range(cores + 1)]
    return Encoder(card, "cpu", precision, lanes)


def _converted(spec: EncoderSpec) -> Path:
    key = digest([spec.model_dump(mode="json"), ov.__version__, _BATCH, _CONVERSION_VERSION])
    folder = cache_folder() / "cpu-models" / key
    if not (folder / "card.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not (folder / "card.json").exists():
                _convert(spec, folder)
    return folder


def _convert(spec: EncoderSpec, folder: Path) -> None:
    import torch

    from histo_assets.encoders.loading import load_model

    model = load_model(spec)
    shape = [_BATCH, model.card.input_px, model.card.input_px, 3]
    try:
        with warnings.catch_warnings():
            # Tracing warns of shapes that become constants; they are constant here.
            warnings.simplefilter("ignore")
            example = torch.zeros(shape, dtype=torch.uint8)
            converted = ov.convert_model(model, example_input=example, input=[(shape, np.uint8)])
    except Exception as error:
        raise ConversionError(spec.name) from error
    ov.save_model(converted, folder / "model.xml", compress_to_fp16=False)
    # Written last: it marks the folder as complete.
    write_text(folder / "card.json", model.card.model_dump_json())
