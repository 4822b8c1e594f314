"""Eight-bit weights and features for a graph's large matrix products and convolutions.

The scales are symmetric and stated by QuantizeLinear and DequantizeLinear, which is the only form that TensorRT takes.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from fusedepth.exporting.graph import session_of, with_outputs

RANKS = {"Conv": 4, "Gemm": 2, "MatMul": 2}  # of the weights, for each operator that is quantised
MIN_CHANNELS = 32  # thinner layers gain no speed, and they carry the depth's fine steps
MIN_PLACES = 8  # nor do those that work on a few means
SMOOTHING = 0.7
FEATURE_STEPS = 127
WEIGHT_STEPS = 64  # more would overflow the 16-bit sums of x86 processors that lack VNNI


class Spread(NamedTuple):
    """Of each channel that a layer is given."""

    least: np.ndarray
    most: np.ndarray
    mean: np.ndarray


def quantise(model: onnx.ModelProto, frames: Iterable[np.ndarray]) -> None:
    """`frames` are inputs of the graph, on which each layer's features are measured."""
    graph = model.graph
    weights = {one.name: one for one in graph.initializer}
    sizes = {one.name: [side.dim_value for side in one.type.tensor_type.shape.dim] for one in graph.value_info}
    layers = [node for node in graph.node if _is_worth_it(node, weights, sizes)]
    spreads = dict(zip((layer.output[0] for layer in layers), _spreads(model, layers, frames)))
    nodes = []
    for node in graph.node:
        if spread := spreads.get(node.output[0]):
            nodes += _in_eight_bits(graph, node, spread, *(to_array(weights[name]) for name in node.input[1:]))
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    kept = [one for one in graph.initializer if one.name in used]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(kept)


def _is_worth_it(node: onnx.NodeProto, weights: dict[str, onnx.TensorProto], sizes: dict[str, list[int]]) -> bool:
    if node.op_type not in RANKS or not weights.keys() >= set(node.input[1:]):
        return False
    settings, shape = {one.name: one.i for one in node.attribute}, weights[node.input[1]].dims
    if (
        len(shape) != RANKS[node.op_type]
        or settings.get("transA")
        or settings.get("transB")
        or settings.get("group", 1) > 1
    ):
        return False
    places = math.prod(sizes.get(node.input[0], [])) / shape[node.op_type == "Conv"]
    return min(shape[:2]) >= MIN_CHANNELS and places >= MIN_PLACES


def _spreads(model: onnx.ModelProto, layers: list[onnx.NodeProto], frames: Iterable[np.ndarray]) -> list[Spread]:
    names = sorted({layer.input[0] for layer in layers})
    session = session_of(with_outputs(model, model.graph.node, names or [model.graph.output[0].name]))
    seen: list[list] = [[] for _ in layers]
    for frame in frames:
        features = dict(zip(names, session.run(None, {"image": frame})))
        for layer, found in zip(layers, seen):
            given = np.moveaxis(features[layer.input[0]], 1 if layer.op_type == "Conv" else -1, -1)
            rows = given.reshape(-1, given.shape[-1])
            found.append([rows.min(0), rows.max(0), rows.mean(0)])
    return [Spread(one[:, 0].min(0), one[:, 1].max(0), one[:, 2].mean(0)) for one in map(np.array, seen)]


class _Steps:
    """The nodes that stand in for one layer."""

    def __init__(self, graph: onnx.GraphProto, name: str) -> None:
        self.graph, self.name = graph, name
        self.nodes: list[onnx.NodeProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names or constants. Returns the name of the result."""
        result = f"{self.name}.{len(self.nodes)}"
        names = [one if isinstance(one, str) else f"{result}.{index}" for index, one in enumerate(inputs)]
        constants = [from_array(np.asarray(one), name) for one, name in zip(inputs, names) if one is not name]
        self.graph.initializer.extend(constants)
        self.nodes.append(onnx.helper.make_node(operator, names, [result], result, **attributes))
        return result


def _in_eight_bits(
    graph: onnx.GraphProto, layer: onnx.NodeProto, spread: Spread, weight: np.ndarray, bias: np.ndarray | float = 0
) -> list[onnx.NodeProto]:
    is_conv = layer.op_type == "Conv"
    kernel = weight.reshape(*weight.shape[:2], -1) if is_conv else weight.T[..., None]  # outputs, inputs, taps
    centre = (spread.least + spread.most) / 2 * (not is_conv)  # a convolution's padding must stay at zero
    reach = np.maximum(spread.most - centre, centre - spread.least)
    reach = reach.clip(reach.max() * 1e-3 + 1e-9)
    # A ViT's channels differ a hundredfold in range, so most of that is moved into the weights (Xiao et al. 2023).
    step = reach**SMOOTHING / np.abs(kernel).max((0, 2)).clip(1e-6) ** (1 - SMOOTHING)
    step *= (reach / step).max() / FEATURE_STEPS
    scale = np.abs(kernel * step[:, None]).max((1, 2)).clip(1e-12) / WEIGHT_STEPS
    rounded = np.round(kernel * step[:, None] / scale[:, None, None])
    # The bias takes up the centre, and what rounding the weights adds on average.
    bias = bias + kernel.sum(2) @ spread.mean - scale * (rounded.sum(2) @ ((spread.mean - centre) / step))

    add, one, zero = _Steps(graph, layer.output[0]), np.float32(1), np.int8(0)
    features = layer.input[0] if is_conv else add("Sub", layer.input[0], centre)
    features = add("Mul", features, 1 / (step[:, None, None] if is_conv else step))
    features = add("DequantizeLinear", add("QuantizeLinear", features, one, zero), one, zero)
    if is_conv:
        stored = rounded.astype(np.int8).reshape(weight.shape)
        add("Conv", features, add("DequantizeLinear", stored, scale, np.zeros(len(scale), np.int8), axis=0), bias)
        add.nodes[-1].attribute.extend(layer.attribute)
    else:
        # With the bias straight after it, ONNX Runtime would make the product a Gemm, and run that in float32.
        product = add("MatMul", features, add("DequantizeLinear", rounded[..., 0].T.astype(np.int8), scale.max(), zero))
        add("Add", add("Mul", product, scale / scale.max()), bias)
    add.nodes[-1].output[0] = layer.output[0]
    return add.nodes
