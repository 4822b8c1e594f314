from types import MethodType

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

from fusedepth.errors import UserError
from fusedepth.model.folding import with_norms_folded
from fusedepth.model.post_process import blend_mirrored
from fusedepth.network import pretrained
from fusedepth.network.coordconv import CoordConv
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.fusion import FusedLevel
from fusedepth.training.presets import PRESETS, TUNED, build_config

EXTENT = torch.tensor([[-1.0, 1, -1, 1]])
ENCODERS = [
    "vit_small_patch14_dinov2.lvd142m",
    "mobilenetv3_large_100.ra_in1k",
    "resnet18.tv_in1k",
    "resnet50.a1_in1k",
    "convnext_atto",
]


def size_of(module):
    return sum(weight.numel() for weight in module.parameters())


def test_the_paper_network_has_its_stated_size_and_outputs():
    network = DepthNetwork(PRESETS["paper"].network)
    assert size_of(network.encoder) == 14_294_560
    assert 26e6 < size_of(network) < 28e6
    network.set_range(0.05, 0.3)
    scales = network(torch.rand(1, 3, 96, 320), EXTENT).q
    assert [q.shape for q in scales] == [(1, 2, 96 >> s, 320 >> s) for s in range(4)]
    assert all(torch.allclose(q, torch.tensor(0.05)) for q in scales)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_encoders_take_odd_sizes(encoder):
    network = DepthNetwork(TUNED.changed({"network": {"encoder": encoder}}).network).eval()
    with torch.no_grad(), torch.autocast("cpu"):
        q = network(torch.rand(1, 3, 75, 101), EXTENT).q[0]
    assert (q.shape, q.dtype) == ((1, 1, 75, 101), torch.float32)


@pytest.mark.parametrize("part", ["fusion", "coordconv", "refinement"])
def test_parts_switch_off(part):
    whole = DepthNetwork(PRESETS["fast"].network)
    without = DepthNetwork(PRESETS["fast"].changed({"network": {part: False}}).network)
    assert len(without.state_dict()) < len(whole.state_dict())
    assert without(torch.rand(2, 3, 48, 80), EXTENT.expand(2, 4)).q[0].shape == (2, 1, 48, 80)


def test_a_fused_level_sees_only_its_neighbours():
    pyramid = [torch.rand(1, 8, 32 >> level, 32 >> level, requires_grad=True) for level in range(5)]
    fused = FusedLevel([8] * 5, 2, TUNED.network)
    fused(pyramid, torch.zeros(1, 3, 8, 8)).sum().backward()
    assert [level.grad is not None for level in pyramid] == [False, True, True, True, False]
    assert fused.own.out_channels == 2 * fused.finer.out_channels == 2 * fused.coarser.out_channels


def test_coordconv_equals_one_convolution_over_joined_channels():
    layer, features, coordinates = CoordConv(4, 5, True), torch.rand(1, 4, 6, 6), torch.rand(1, 3, 6, 6)
    weight = torch.cat([layer.features.weight, layer.position.weight], dim=1)
    joined = F.conv2d(torch.cat([features, coordinates], dim=1), weight, layer.features.bias, padding=1)
    assert torch.allclose(layer(features, coordinates), joined, atol=1e-5)


def test_post_processing_trusts_the_mirrored_map_on_the_left():
    blended = blend_mirrored(torch.zeros(201), torch.ones(201))
    assert blended[[0, 10, 15, 20, 100, 185, 200]].tolist() == pytest.approx([1, 1, 0.75, 0.5, 0.5, 0.25, 0], abs=1e-5)


def test_encoder_weights_come_from_a_local_file(tmp_path):
    import timm

    original, path = timm.create_model("test_resnet"), str(tmp_path / "weights.safetensors")
    safetensors.torch.save_file({name: tensor.half() for name, tensor in original.state_dict().items()}, path)
    config = PRESETS["fast"].changed({"network": {"encoder": "test_resnet"}}).network
    network = DepthNetwork(config, pretrained.encoder_weights_file("test_resnet", path))
    assert torch.allclose(network.encoder.backbone.layer1[0].conv1.weight, original.layer1[0].conv1.weight, atol=1e-3)
    with pytest.raises(UserError, match="Cannot use the encoder"):
        DepthNetwork(PRESETS["fast"].network, path)


def test_without_a_network_the_message_says_what_to_do(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(pretrained.hub, "hf_hub_download", offline)
    monkeypatch.setattr(pretrained.hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(UserError, match=r"--encoder-weights.*--no-pretrained"):
        pretrained.encoder_weights_file("resnet18.tv_in1k", None)


def test_options_lie_over_the_file_over_the_preset(tmp_path):
    (tmp_path / "my.toml").write_text("steps = 5\nseed = 3\n[loss]\nsmoothness = 0.2\n")
    config, stated = build_config("paper", tmp_path / "my.toml", {"minutes": 2})
    assert (config.minutes, config.steps, config.epochs, config.seed) == (2, None, None, 3)
    assert stated == ("loss.smoothness", "minutes", "seed", "steps")
    assert (config.loss.smoothness, config.loss.left_right) == (0.2, 1)
    (tmp_path / "my.toml").write_text("learning_rte = 1")
    with pytest.raises(UserError, match="learning_rte: unknown key"):
        build_config("paper", tmp_path / "my.toml", {})


def with_learnt_statistics(encoder):
    network = DepthNetwork(PRESETS["fast"].changed({"network": {"encoder": encoder}}).network)
    for _ in range(20):
        network.encoder(torch.rand(2, 3, 64, 64))
    return network.encoder.eval()


@pytest.mark.parametrize("name", [PRESETS["fast"].network.encoder, "resnet18"])
def test_folding_leaves_no_norms_and_the_same_features(name):
    encoder, image = with_learnt_statistics(name), torch.rand(1, 3, 48, 80)
    folded = with_norms_folded(encoder)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    assert torch.allclose(folded(image)[-1], encoder(image)[-1], atol=1e-3)


def test_a_norm_that_does_not_follow_its_neighbour_is_not_folded():
    encoder = with_learnt_statistics("test_resnet")
    block = encoder.backbone.layer1[0]
    block.forward = MethodType(lambda self, features: self.conv1(self.bn1(features)), block)
    assert with_norms_folded(encoder) is encoder
