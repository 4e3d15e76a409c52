"""Cut a converted model into stages of unequal precision, by the work that each does."""

import numpy as np

from histo_assets.encoders.cpu_graph import has_fixed_shapes
from histo_assets.encoders.openvino_import import ops, ov

_EXACT_SHARE = 0.01
"""Of a model's multiplications, this many run in fp32 at its start."""


def split_exact_start(model: ov.Model) -> list[ov.Model]:
    """Cut the model into its first layers, to run in fp32, and the rest. Or leave it whole.

    Those layers see glass and pale tissue as tiny differences between large numbers, which bf16 loses.
    """
    if not has_fixed_shapes(model):
        return [model]
    nodes = model.get_ordered_ops()
    costs = np.cumsum([_multiplications(node) for node in nodes])
    n_exact = int(np.searchsorted(costs, _EXACT_SHARE * costs[-1], side="right"))
    if not costs[n_exact - 1]:
        return [model]
    early = set(model.get_parameters())
    for node in nodes[:n_exact]:
        if any(source.get_node() in early for source in node.input_values()):
            early.add(node)
    crossings = [
        (output, later)
        for node in nodes[:n_exact]
        if node in early
        for output in node.outputs()
        if (later := [target for target in output.get_target_inputs() if target.get_node() not in early])
    ]
    start = ov.Model([output for output, _ in crossings], model.get_parameters()).clone()
    parameters = [ops.parameter(output.get_shape(), output.get_element_type()) for output, _ in crossings]
    for parameter, (_, targets) in zip(parameters, crossings, strict=True):
        for target in targets:
            target.replace_source_output(parameter.output(0))
    return [start, ov.Model(model.get_results(), parameters)]


def count_multiplications(model: ov.Model) -> int:
    return sum(map(_multiplications, model.get_ordered_ops()))


def _multiplications(node: ov.Node) -> int:
    match node.get_type_name():
        case "Convolution":
            each = np.prod(list(node.get_input_shape(1))[1:])
        case "GroupConvolution":
            each = np.prod(list(node.get_input_shape(1))[2:])
        case "MatMul":
            each = list(node.get_input_shape(0))[-2 if node.get_attributes()["transpose_a"] else -1]
        case "ScaledDotProductAttention":
            each = 2 * list(node.get_input_shape(1))[-2]
        case _:
            return 0
    return int(each * np.prod(list(node.get_output_shape(0))))
