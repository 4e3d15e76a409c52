"""Rewrites of a converted model, for speed and for accuracy in bf16. None changes what it computes."""

import numpy as np

from histo_assets.encoders.openvino_import import ops, ov

_EXACT_SHARE = 0.01
"""Of a model's multiplications, this many run in fp32 at its start."""


def simplify(model: ov.Model) -> None:
    for node in model.get_ordered_ops() if _has_fixed_shapes(model) else ():
        if node.get_type_name() == "MVN":
            _flatten_layer_norm(node)
        elif node.get_type_name() == "MatMul":
            _absorb_input_affine(node)
    model.validate_nodes_and_infer_types()


def _flatten_layer_norm(node: ov.Node) -> None:
    """OpenVINO has one quick kernel for a layer norm of three axes, but takes four apart into slow ones."""
    shape, axes = list(node.get_output_shape(0)), _constant(node.input_value(1))
    if len(shape) == 4 and axes is not None and axes.ravel().tolist() in ([3], [-1]):
        options = node.get_attributes()
        flat = ops.reshape(node.input_value(0), [shape[0], -1, shape[3]], special_zero=False)
        normed = ops.mvn(
            flat, [2], options["normalize_variance"], options["eps"], options["eps_mode"].lower()
        )
        node.output(0).replace(ops.reshape(normed, shape, special_zero=False).output(0))


def _absorb_input_affine(matmul: ov.Node) -> None:
    """(x * gain + shift) @ W.T + bias becomes one product, which saves a pass over x and a rounding."""
    add, users = matmul.input_value(0).get_node(), _users(matmul)
    if add.get_type_name() != "Add" or [user.get_type_name() for user in users] != ["Add"]:
        return
    multiply, weights = add.input_value(0).get_node(), _constant(matmul.input_value(1))
    is_plain = matmul.get_attributes() == {"transpose_a": False, "transpose_b": True}
    if multiply.get_type_name() != "Multiply" or weights is None or weights.ndim != 2 or not is_plain:
        return
    gain, shift, bias = (_last_axis_constant(node.input_value(1)) for node in (multiply, add, users[0]))
    if gain is None or shift is None or bias is None or not gain.size == shift.size == weights.shape[1]:
        return
    matmul.input(0).replace_source_output(multiply.input_value(0))
    matmul.input(1).replace_source_output(ops.constant(weights * gain.ravel()).output(0))
    users[0].input(1).replace_source_output(ops.constant(bias + weights @ shift.ravel()).output(0))


def split_exact_start(model: ov.Model) -> list[ov.Model]:
    """Cut the model into its first layers, to run in fp32, and the rest. Or leave it whole.

    Those layers see glass and pale tissue as tiny differences between large numbers, which bf16 loses.
    """
    if not _has_fixed_shapes(model):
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


def _has_fixed_shapes(model: ov.Model) -> bool:
    return all(output.get_partial_shape().is_static for node in model.get_ops() for output in node.outputs())


def _users(node: ov.Node) -> list[ov.Node]:
    return [target.get_node() for target in node.output(0).get_target_inputs()]


def _constant(output: ov.Output) -> np.ndarray | None:
    node = output.get_node()
    return node.get_data() if node.get_type_name() == "Constant" else None


def _last_axis_constant(output: ov.Output) -> np.ndarray | None:
    values = _constant(output)
    return values if values is not None and values.ndim and values.size == values.shape[-1] else None
