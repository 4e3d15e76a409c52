"""The hardware's limit: how fast this CPU multiplies matrices."""

from functools import cache

import numpy as np

from benchmarks.measuring import seconds
from histo_assets.encoders.cpu import BATCH, converted
from histo_assets.encoders.cpu_stages import count_multiplications
from histo_assets.encoders.openvino_import import ops, ov
from histo_assets.encoders.registry import resolve
from histo_assets.environment import usable_cores

_SHAPES = ((784, 512), (784, 1024), (3136, 256), (2048, 2048))
_DEPTH = 16


@cache
def matrix_flops(precision: str) -> float:
    """The best rate over several shapes, of a chain of products with nothing between them."""
    return max(_chain_flops(rows, width, precision) for rows, width in _SHAPES)


def model_flops(name: str) -> float:
    """For one tile."""
    return 2 * count_multiplications(ov.Core().read_model(converted(resolve(name)) / "model.xml")) / BATCH


def _chain_flops(rows: int, width: int, precision: str) -> float:
    rng, cores = np.random.default_rng(0), usable_cores()
    values = start = ops.parameter([rows, width], np.float32)
    for _ in range(_DEPTH):
        weights = rng.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        values = ops.matmul(values, weights, transpose_a=False, transpose_b=True)
    options = {"NUM_STREAMS": cores, "INFERENCE_PRECISION_HINT": precision.replace("fp", "f")}
    queue = ov.AsyncInferQueue(
        ov.Core().compile_model(ov.Model([values], [start]), "CPU", options), 2 * cores
    )
    inputs, flops = rng.standard_normal((rows, width), np.float32), 2 * _DEPTH * rows * width**2
    n_runs = cores * max(1, round(1e11 / flops))

    def run() -> None:
        for _ in range(n_runs):
            queue.start_async([inputs], share_inputs=True)
        queue.wait_all()

    return n_runs * flops / min(seconds(run) for _ in range(3))
