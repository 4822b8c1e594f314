"""Graphs for small machines: int8, rectified and grey ones, other quantisers, and TensorRT's operators."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import RawRig, relative_gap, with_lens, write_video
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

import fusedepth
from fusedepth.exporting import export
from fusedepth.exporting.samples import sample_frames
from fusedepth.media.images import decode_image, grey, images_in, write_image
from fusedepth.model.check import mean_gap
from fusedepth.model.file import read_info
from fusedepth.model.torch_model import TorchModel
from fusedepth.network.config import NetworkConfig
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.familiarity import Familiarity

# Those of TensorRT 10.15's supported operators (docs/operators.md in onnx/onnx-tensorrt) that a graph may need.
TENSORRT = """Abs Add And AveragePool Cast Clip Concat Conv DepthToSpace DequantizeLinear Div Elu Erf Exp Expand Gather
Gemm GlobalAveragePool Greater GridSample HardSigmoid HardSwish LayerNormalization Less MatMul Max MaxPool Min Mul Neg
Or Pow QuantizeLinear Reciprocal ReduceMean ReduceSum Relu Reshape Resize Sigmoid Slice Softmax Split Sqrt
Squeeze Sub Transpose Unsqueeze Where""".split()
RESIZING = {
    "mode": {b"nearest", b"linear"},
    "coordinate_transformation_mode": {b"half_pixel", b"pytorch_half_pixel", b"asymmetric", b"align_corners"},
    "keep_aspect_ratio_policy": {b"stretch"},
    "antialias": {0},
}


def operators_for_tensorrt(path):
    """Also checks the list's restrictions."""
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    graph, ((domain, version),) = model.graph, [(one.domain, one.version) for one in model.opset_import]
    constants = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}
    assert not domain and 9 <= version <= 24
    assert not {one.type.tensor_type.elem_type for one in graph.value_info} & {
        onnx.TensorProto.UINT8,
        onnx.TensorProto.DOUBLE,
    }
    for node in graph.node:
        settings = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        assert node.op_type in TENSORRT and not node.domain
        assert node.op_type == "Cast" or "image" not in node.input
        assert not constants.keys() >= set(node.input) - {""} or node.op_type == "DequantizeLinear"
        if node.op_type == "Resize":
            assert all(settings[name] in RESIZING[name] for name in settings.keys() & RESIZING)
        elif node.op_type.endswith("Pool"):
            assert set(settings.get("dilations", [1])) == {1} and len(node.output) == 1
        elif node.op_type.endswith("Linear"):
            assert constants[node.input[2]].dtype == np.int8 and not constants[node.input[2]].any()
        elif node.op_type.startswith(("Reduce", "Squeeze", "Unsqueeze")):
            assert constants.keys() >= set(node.input[1:])
    return {node.op_type for node in graph.node}


@pytest.fixture(scope="module")
def images(scenes):
    return [decode_image(path) for path in images_in(scenes / "test/images")[:4]]


@pytest.fixture(scope="module")
def vit(trained):
    """The default's kind of network, with weights that make its depth depend on the ViT."""
    torch.manual_seed(0)
    network = DepthNetwork(NetworkConfig(encoder="test_vit", frozen=True, min_tokens=16, uncertainty=True))
    torch.nn.init.normal_(network.head.first[0].weight, std=0.02)
    network.familiarity = Familiarity(network.encoder.backbone.embed_dim)
    for values in (network.familiarity.mean, network.familiarity.whitening, network.familiarity.overturned):
        values.normal_(std=0.01)
    return TorchModel(network, read_info(trained / "model.safetensors"), torch.device("cpu"), "float32", False)


def test_int8_keeps_the_depth_in_both_runtimes(cli, trained, exported, scenes, images):
    assert "int8 moves depth by" in cli("export", trained, "--out", "a.onnx", "--int8", scenes / "few").ok().out
    assert Path("a.onnx").stat().st_size < 0.6 * exported.stat().st_size
    assert "QuantizeLinear" in operators_for_tensorrt("a.onnx")
    expected = np.array(fusedepth.load(exported).predict(images))
    for openvino in (False, True):
        model = fusedepth.load("a.onnx", openvino=openvino)
        assert 0 < mean_gap(np.array(model.predict(images)), expected) < 0.02
        assert not model.estimate(np.zeros_like(images[0])).is_familiar
    assert model.switch.has_switched


def test_a_vit_takes_int8_and_grey_frames_from_a_video(vit, images, tmp_path):
    write_video(tmp_path / "a.mp4", images * 2)
    result = fusedepth.export(vit, out=tmp_path / "a.onnx", int8=tmp_path / "a.mp4", grey=True)
    assert {"Softmax", "QuantizeLinear"} < operators_for_tensorrt(result.out)
    assert onnxruntime.InferenceSession(result.out).get_inputs()[0].shape == [1, 96, 320, 1]
    graph, expected = fusedepth.load(result.out), vit.predict(grey(images[0]))
    assert 0 < result.int8_difference < 0.02 and mean_gap(graph.predict(grey(images[0])), expected) < 0.02
    assert np.array_equal(graph.predict(images[0]), graph.predict(grey(images[0])))


def test_int8_that_spoils_the_depth_is_not_written(cli, trained, scenes, monkeypatch):
    monkeypatch.setattr(export, "INT8_TOLERANCE", 1e-6)
    cli("export", trained, "--out", "a.onnx", "--int8", scenes / "few/left").refused("moves the depth", "--int8")
    assert not list(Path().glob("*.onnx"))


def test_frames_that_cannot_calibrate_are_refused(cli, trained, images):
    for index in range(5):
        write_image(Path(f"blank/{index}.png"), images[0] * (index == 0))
    write_image(Path("square/a.png"), images[0][:, :96])
    for source, cause in {"none": "no such", "square": "shaped like", "blank": "1 of 5 like the training"}.items():
        cli("export", trained, "--out", "a.onnx", "--int8", source).refused(source, cause)
    with pytest.raises(fusedepth.UserError, match="int8= is empty"):
        fusedepth.export(trained, out="a.onnx", int8=[])


def test_frames_that_hold_both_views_calibrate_by_the_left(trained, images, tmp_path):
    write_image(tmp_path / "deep/a.png", np.hstack(images[:2]))
    camera = replace(read_info(trained / "model.safetensors").cameras[0], layout="side-by-side")
    assert np.array_equal(list(sample_frames([tmp_path], camera, (320, 96))), images[:1])


def test_a_rectified_graph_samples_no_grid_even_for_a_widened_view(cli, trained, images, tmp_path):
    raw = with_lens(trained, RawRig().lenses[0], tmp_path)
    model = fusedepth.load(raw, precision="float32")
    (camera,) = model.info.cameras
    narrower = replace(camera.rectified, fx=205.0, fy=205.0, cx=150.0)
    model.info, model.origin = model.info.model_copy(update={"cameras": [replace(camera, rectified=narrower)]}), None
    fusedepth.export(model, out="a.onnx", rectified=True)
    assert "GridSample" not in operators_for_tensorrt("a.onnx")
    expected = model.predict(images[0], rectified=True)
    for options in ({}, {"rectified": True}):
        assert relative_gap(fusedepth.load("a.onnx").predict(images[0], **options), expected) < 1e-3


@pytest.fixture(scope="module")
def raw_vit_graph(vit, tmp_path_factory):
    (camera,) = vit.info.cameras
    raw = replace(camera, view=replace(camera.view, lens=RawRig().lenses[0]))
    model = TorchModel(vit.module.network, vit.info.model_copy(update={"cameras": [raw]}), vit.device, "float32", False)
    return fusedepth.export(model, out=tmp_path_factory.mktemp("raw") / "a.onnx").out


class Frames(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.left = [{"image": image[None]} for image in images]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("kind", ["exported", "raw_vit_graph"])
def test_onnx_runtimes_own_quantisers_take_a_graph_and_keep_its_nans(kind, images, tmp_path, request):
    plain, ready, small = request.getfixturevalue(kind), tmp_path / "ready.onnx", tmp_path / "small.onnx"
    assert ("GridSample" in operators_for_tensorrt(plain)) == (kind == "raw_vit_graph")
    quant_pre_process(plain, ready)

    def depth_m(path):
        return onnxruntime.InferenceSession(path).run(None, {"image": images[0][None]})[0]

    for source in (plain, ready):
        quantization.quantize_dynamic(source, small, weight_type=quantization.QuantType.QUInt8)
        assert mean_gap(depth_m(small), depth_m(plain)) < 0.1
        quantization.quantize_static(source, small, Frames([*images, np.zeros_like(images[0])]))
        assert mean_gap(depth_m(small), depth_m(plain)) < 0.2
