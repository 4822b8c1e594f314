"""Devices that this machine lacks are stood in for by the errors that PyTorch raises on them."""

import pytest
import torch

from fusedepth import UserError, hardware
from fusedepth.model.packing import pack_convolutions, pack_linear_layers
from fusedepth.progress import reporting_to


def failing(message):
    def fail(*_):
        raise RuntimeError(message)

    return fail


@pytest.fixture
def machine(monkeypatch):
    def build(cuda="13.0", driver_error=None, kernel_error=None, capability=(6, 1)):
        is_available = bool(cuda) and not driver_error
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(is_available))
        monkeypatch.setattr(torch.cuda, "init", failing(driver_error))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "GTX 1080")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(hardware, "_try_kernel", failing(kernel_error) if kernel_error else lambda _: None)
        monkeypatch.setattr(hardware.shutil, "which", lambda name: name)

    return build


NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"kernel_error": NO_KERNEL}, "GTX 1080 (sm_61). Install a build for an older CUDA"),
        ({"kernel_error": NO_KERNEL, "capability": (12, 0)}, "a newer CUDA"),
        ({"kernel_error": "CUDA error: out of memory"}, "out of memory"),
        ({"driver_error": "The NVIDIA driver on your system is too old (found version 11040)."}, "Update the driver"),
        ({"cuda": None}, "built without CUDA"),
    ],
)
def test_a_card_that_cannot_run_is_not_picked_and_the_fix_is_named(machine, facts, words):
    machine(**facts)
    heard = []
    with reporting_to(heard.append):
        assert hardware.pick_device().type == hardware.pick_device("cpu").type == "cpu"
    assert [words in one.text and one.is_warning for one in heard] == [True]
    with pytest.raises(UserError) as refusal:
        hardware.pick_device("cuda")
    assert words in str(refusal.value)


@pytest.mark.parametrize(("driver_error", "kind"), [(None, "cuda"), ("Found no NVIDIA driver on your system.", "cpu")])
def test_a_sound_machine_hears_nothing(machine, driver_error, kind):
    machine(driver_error=driver_error)
    with reporting_to(lambda event: pytest.fail(event.text)):
        assert hardware.pick_device().type == kind
    for name in ("cuda:1", "mps", "gpu"):
        with pytest.raises(UserError, match="not available"):
            hardware.pick_device(name)


def test_tensors_are_contiguous_on_mps_alone():
    formats = [hardware.memory_format(torch.device(kind)) for kind in ("mps", "cuda", "cpu")]
    assert formats == [torch.contiguous_format, torch.channels_last, torch.channels_last]


def test_pytorch_still_has_the_private_calls_that_prediction_makes():
    assert isinstance(torch.cpu._is_avx512_bf16_supported(), bool)
    if not hardware.uses_bfloat16(torch.device("cpu"), "auto"):
        pytest.skip("layers are packed only where the processor has bfloat16")
    layer, features = torch.nn.Linear(32, 16).bfloat16().requires_grad_(False), torch.rand(2, 5, 32).bfloat16()
    expected = layer(features)
    pack_linear_layers(layer)
    layer.weight.zero_()  # only the packed copy can now give the answer
    torch.testing.assert_close(layer(features), expected, atol=0.02, rtol=0.02)

    layer = torch.nn.Conv2d(8, 16, 3, 2, 1, groups=2).bfloat16().requires_grad_(False)
    features = torch.rand(2, 8, 9, 12).bfloat16()
    expected = layer(features)
    pack_convolutions(layer)
    layer(features)
    layer.weight.zero_()
    torch.testing.assert_close(layer(features), expected, atol=0.02, rtol=0.02)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="built without oneDNN")
def test_the_packing_operators_keep_their_arguments():
    operators = torch.ops.mkldnn._linear_pointwise.default, torch.ops.mkldnn._reorder_linear_weight.default
    assert [[one.name for one in operator._schema.arguments] for operator in operators] == [
        ["X", "W", "B", "attr", "scalars", "algorithm"],
        ["self", "batch_size"],
    ]
