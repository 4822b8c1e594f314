"""From a PyTorch module to a plain ONNX graph: fixed shapes, folded constants and standard operators."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript.rewriter import pattern, rewrite

from fusedepth.model.runtimes import import_onnxruntime

OPSET = 18
RULES = [
    # Simplifying splits this operator in two, and OpenVINO cannot fuse the halves into the convolution before them.
    pattern.RewriteRule(
        lambda op, x: op.Mul(x, op.HardSigmoid(x, alpha=float(np.float32(1 / 6)), beta=0.5)),
        lambda op, x: op.HardSwish(x),
    ),
    # GELU, in the order in which ONNX Runtime recognises it.
    pattern.RewriteRule(
        lambda op, x, half, root, one: op.Mul(x, op.Mul(half, op.Add(op.Erf(op.Div(x, root)), one))),
        lambda op, x, half, root, one: op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, root)), one)), half),
    ),
]


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def graph_of(module: torch.nn.Module, example: torch.Tensor, names: Sequence[str]) -> onnx.ModelProto:
    """Its input is "image", and `names` are its outputs'."""
    with _quiet_exporter():
        program = torch.onnx.export(
            module.eval(), (example,), input_names=["image"], output_names=names,
            opset_version=OPSET, optimize=False, verbose=False,
        )  # fmt: skip
    assert program is not None
    model = rewrite(_simplified(_folded(_simplified(program.model_proto))), RULES)
    for item in (model.graph, *model.graph.node):
        del item.metadata_props[:]  # stack traces, with this machine's paths
    standard = [entry for entry in model.opset_import if not entry.domain]
    del model.opset_import[:], model.graph.value_info[:]
    model.opset_import.extend(standard)
    return onnx.shape_inference.infer_shapes(model)


def session_of(model: onnx.ModelProto, saved_as: Path | None = None) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if saved_as:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators
        options.optimized_model_filepath = str(saved_as)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def with_outputs(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], names: Sequence[str]) -> onnx.ModelProto:
    """A model of `nodes` alone, which gives the values of these names."""
    used = {name for node in nodes for name in node.input}
    inputs, weights = (
        [one for one in kind if one.name in used] for kind in (model.graph.input, model.graph.initializer)
    )
    graph = onnx.helper.make_graph(nodes, "part", inputs, [onnx.ValueInfoProto(name=name) for name in names], weights)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        session_of(model, saved_as=Path(folder) / "simple.onnx")
        return onnx.load(Path(folder) / "simple.onnx")


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Works out all that the frame has no part in, as not every runtime can: coordinates, and a ViT's positions."""
    known = {"", *(weight.name for weight in model.graph.initializer)}
    fixed, varying = [], []
    for node in model.graph.node:
        if known.issuperset(node.input):
            fixed.append(node)
            known.update(node.output)
        else:
            varying.append(node)
    needed = {name for node in varying for name in node.input} | {output.name for output in model.graph.output}
    if names := [name for node in fixed for name in node.output if name in needed]:
        values = session_of(with_outputs(model, fixed, names)).run(names, {})
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, values, names))
    del model.graph.node[:]
    model.graph.node.extend(varying)
    return model
