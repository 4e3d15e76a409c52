"""The CPU runtime: OpenVINO, one lane a core. Once a model is converted, torch is never imported."""

import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
from filelock import FileLock

from histo_assets.encoders.cpu_graph import simplify
from histo_assets.encoders.cpu_stages import split_exact_start
from histo_assets.encoders.openvino_import import ov
from histo_assets.encoders.runtime import Encoder, Lane
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.environment import cache_folder, usable_cores
from histo_assets.recipe import EncoderCard, Precision
from histo_assets.store.atomic import write_text
from histo_assets.store.digests import digest

BATCH = 4
_CONVERSION_VERSION = 4


class ConversionError(Exception):
    """The model uses something that OpenVINO cannot express."""


class _Lane:
    def __init__(self, stages: list[ov.CompiledModel]) -> None:
        self._requests = [stage.create_infer_request() for stage in stages]
        for earlier, later in pairwise(self._requests):
            for index, tensor in enumerate(earlier.output_tensors):
                later.set_input_tensor(index, tensor)
        self.images = self._requests[0].get_input_tensor().data
        self.images[:] = 0

    def run(self) -> np.ndarray:
        for request in self._requests:
            # Not `infer`, which copies the outputs.
            request.start_async()
            request.wait()
        return self._requests[-1].get_output_tensor().data


def has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def open_on_cpu(spec: EncoderSpec, precision: Precision) -> Encoder:
    folder = converted(spec)
    card = EncoderCard.model_validate_json((folder / "card.json").read_bytes())
    if precision == "auto":
        precision = "bf16" if has_bf16() else "fp32"
    core, cores = ov.Core(), usable_cores()
    model = core.read_model(folder / "model.xml")
    *exact, last = split_exact_start(model) if precision == "bf16" else [model]
    options = {
        "NUM_STREAMS": cores,
        "INFERENCE_NUM_THREADS": cores,
        # Pinned threads of two jobs on one machine would land on the same cores.
        "ENABLE_CPU_PINNING": False,
    }
    stages = [
        core.compile_model(stage, "CPU", options | {"INFERENCE_PRECISION_HINT": hint})
        for stage, hint in [*((stage, "f32") for stage in exact), (last, precision.replace("fp", "f"))]
    ]
    # One lane to spare, so that a core never waits for Python to fill its next batch.
    lanes: list[Lane] = [_Lane(stages) for _ in range(cores + 1)]
    return Encoder(card, "cpu", precision, lanes)


def converted(spec: EncoderSpec) -> Path:
    """The folder of the converted model and its card, which is kept between runs."""
    key = digest([spec.model_dump(mode="json"), ov.__version__, BATCH, _CONVERSION_VERSION])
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
    shape = [BATCH, model.card.input_px, model.card.input_px, 3]
    try:
        with warnings.catch_warnings():
            # Of the two libraries' use of each other, which no user can act on.
            warnings.simplefilter("ignore")
            example = torch.zeros(shape, dtype=torch.uint8)
            graph = ov.convert_model(torch.export.export(model, (example,)), input=[(shape, np.uint8)])
    except Exception as error:
        raise ConversionError(spec.name) from error
    simplify(graph)
    ov.save_model(graph, folder / "model.xml", compress_to_fp16=False)
    # Written last: it marks the folder as complete.
    write_text(folder / "card.json", model.card.model_dump_json())
