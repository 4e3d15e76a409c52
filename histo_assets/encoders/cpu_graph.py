"""Rewrites of a converted model, for speed. None changes what it computes."""

import numpy as np

from histo_assets.encoders.openvino_import import ops, ov


def simplify(model: ov.Model) -> None:
    for node in model.get_ordered_ops() if has_fixed_shapes(model) else ():
        if node.get_type_name() == "ShapeOf":
            node.output(0).replace(
                ops.constant(list(node.get_input_shape(0)), node.get_element_type()).output(0)
            )
        elif node.get_type_name() == "MVN":
            _flatten_layer_norm(node)
        elif node.get_type_name() == "MatMul":
            _absorb_input_affine(node)
    for node in model.get_ordered_ops() if has_fixed_shapes(model) else ():
        if node.get_type_name() == "Transpose":
            _separate_query_key_value(node)
        elif node.get_type_name() == "Gather":
            _drop_unused_tokens(model, node)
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
    if multiply.get_type_name() != "Multiply" or weights is None or not _is_linear(matmul):
        return
    gain, shift, bias = (_last_axis_constant(node.input_value(1)) for node in (multiply, add, users[0]))
    if gain is None or shift is None or bias is None or not gain.size == shift.size == weights.shape[1]:
        return
    matmul.input(0).replace_source_output(multiply.input_value(0))
    matmul.input(1).replace_source_output(ops.constant(weights * gain.ravel()).output(0))
    users[0].input(1).replace_source_output(ops.constant(bias + weights @ shift.ravel()).output(0))


def _separate_query_key_value(transpose: ov.Node) -> None:
    """Three products whose heads attention reads in place, for one whose output is copied twice."""
    chain = [transpose]
    for kind in ("Reshape", "Add", "MatMul"):
        chain.append(chain[-1].input_value(0).get_node())
        if chain[-1].get_type_name() != kind:
            return
    _, reshape, add, matmul = chain
    order, weights, bias = (_constant(node.input_value(1)) for node in (transpose, matmul, add))
    if order is None or weights is None or bias is None or order.tolist() != [2, 0, 3, 1, 4]:
        return
    picks = {_picked(user): user for user in _users(transpose)}
    if picks.keys() != {0, 1, 2} or len(_users(transpose)) != 3 or not _is_linear(matmul):
        return
    batch, tokens, _, heads, width = reshape.get_output_shape(0)
    for part, (rows, shift) in enumerate(zip(np.split(weights, 3), np.split(bias, 3, axis=-1), strict=True)):
        product = ops.matmul(matmul.input_value(0), rows.copy(), transpose_a=False, transpose_b=True)
        by_head = ops.reshape(
            ops.add(product, shift.copy()), [batch, tokens, heads, width], special_zero=False
        )
        picks[part].output(0).replace(ops.transpose(by_head, [0, 2, 1, 3]).output(0))


def _picked(node: ov.Node) -> int | None:
    """The index that a node takes along its input's first axis, if that is what it does."""
    if node.get_type_name() != "Gather":
        return None
    index, axis = (_constant(node.input_value(at)) for at in (1, 2))
    return None if index is None or axis is None or index.ndim or axis.any() else int(index)


def _drop_unused_tokens(model: ov.Model, gather: ov.Node) -> None:
    """Where only the class token is kept, the layers after the last attention need no other."""
    shape, index, axis = gather.get_input_shape(0), *(_constant(gather.input_value(i)) for i in (1, 2))
    if len(shape) != 3 or index is None or axis is None or (index.tolist(), axis.tolist()) != (0, 1):
        return
    narrowed, nodes = {gather}, model.get_ordered_ops()
    alive = set(nodes)
    for node in reversed(nodes):
        users = alive & {
            target.get_node() for output in node.outputs() for target in output.get_target_inputs()
        }
        if users and users <= narrowed and _treats_tokens_apart(node):
            narrowed.add(node)
    for node in narrowed - {gather}:
        for port in node.inputs():
            source = port.get_source_output()
            if source.get_node() not in narrowed and list(port.get_shape())[1:-1] == [shape[1]]:
                port.replace_source_output(ops.slice(source, [0], [1], [1], [1]).output(0))


def _treats_tokens_apart(node: ov.Node) -> bool:
    if any(len(port.get_shape()) == 2 for port in node.inputs()[: 1 if _is_linear(node) else None]):
        return False
    if node.get_type_name() in ("MVN", "Slice"):
        axis = _constant(node.input_values()[-1])
        return axis is not None and axis.ravel().tolist() in ([2], [-1])
    return _is_linear(node) or node.get_type_name() in ("Add", "Multiply", "Gelu", "Swish", "Sigmoid")


def _is_linear(node: ov.Node) -> bool:
    """x @ W.T, with W a constant matrix."""
    if node.get_type_name() != "MatMul" or node.get_attributes() != {
        "transpose_a": False,
        "transpose_b": True,
    }:
        return False
    weights = _constant(node.input_value(1))
    return weights is not None and weights.ndim == 2


def has_fixed_shapes(model: ov.Model) -> bool:
    return all(output.get_partial_shape().is_static for node in model.get_ops() for output in node.outputs())


def _users(node: ov.Node) -> list[ov.Node]:
    return [target.get_node() for target in node.output(0).get_target_inputs()]


def _constant(output: ov.Output) -> np.ndarray | None:
    node = output.get_node()
    return node.get_data() if node.get_type_name() == "Constant" else None


def _last_axis_constant(output: ov.Output) -> np.ndarray | None:
    values = _constant(output)
    return values if values is not None and values.ndim and values.size == values.shape[-1] else None
