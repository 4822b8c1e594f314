"""The default recipe: a frozen ViT's cached tokens, and the teacher that it makes for `fast`."""

import signal
from contextlib import closing
from itertools import count

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from helpers import RIG, TINY, material_of, relative_gap, run_of, tiny_options
from safetensors.torch import load_file

import fusedepth
from fusedepth.dataset.features import ViewEncoder, view_draw
from fusedepth.demo.render import render
from fusedepth.demo.run import MeanDepth
from fusedepth.demo.scenes import street
from fusedepth.evaluation.evaluate import Benchmark
from fusedepth.evaluation.scoring import compare
from fusedepth.network.coordconv import coordinates_from_extent
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.familiarity import Familiarity
from fusedepth.network.pretrained import encoder_weights_file
from fusedepth.recordings.source import Source
from fusedepth.training import teaching
from fusedepth.training.learner import Learner
from fusedepth.training.muon import orthogonalised
from fusedepth.training.plan import choose_size
from fusedepth.training.presets import PRESETS, build_config
from fusedepth.training.request import Request

DEFAULT = PRESETS["accurate"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The default recipe, over a ViT that takes no time."""
    path = tmp_path_factory.mktemp("vit") / "vit.safetensors"
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model("test_vit").state_dict(), path)
    network = {"encoder": "test_vit", "min_tokens": 16}
    return DEFAULT.changed(
        {"network": network, "encoder_weights": str(path), "size": (320, 96), "steps": 12, "batch_size": 2}
    )


@pytest.fixture(autouse=True)
def two_lanes():
    """As users' machines have, however few threads the tests were started with."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


def test_the_default_recipe_learns_depth_on_a_pretrained_vit_that_it_leaves_alone(cli, scenes):
    try:
        pretrained = load_file(encoder_weights_file(DEFAULT.network.encoder, None))
    except fusedepth.UserError:
        pytest.skip("DINOv2's weights cannot be downloaded")
    fusedepth.train(scenes / "train", out="run", steps=80, size=(364, 112), batch_size=4)
    frames = Benchmark(scenes / "test", "depth").frames()
    scores = fusedepth.evaluate("run", scenes / "test", protocol="depth")
    assert scores.abs_rel < 0.6 * compare([MeanDepth(frames)], frames)[0].scores["abs_rel"]
    name = "blocks.11.mlp.fc2.weight"
    assert torch.equal(load_file("run/model.safetensors")[f"encoder.backbone.{name}"], pretrained[name])

    cli("export", "run", "--out", "model.onnx").ok()
    depths = (fusedepth.load(name, precision="float32").predict(frames[0].image) for name in ("model.onnx", "run"))
    assert relative_gap(*depths) < 1e-3


def test_cached_tokens_give_what_the_whole_network_gives(scenes, tmp_path, small):
    run = run_of(scenes / "few", tmp_path, small.changed({"precision": "float32"}))
    with closing(run.loader.batches(0, True)) as batches:
        for _ in range(5):
            run.learner.step(next(batches), 0.3)
    batch, pair = next(iter(run.validator.batches())), run.validator.pairs[0]
    image = torch.from_numpy(pair.record["images"][:1] / np.float32(255)).permute(0, 3, 1, 2)
    whole = run.learner.network.eval()(image, batch.extent).q[1]
    assert whole.std() > 1e-3 * whole.mean()
    assert torch.allclose(run.learner.predict(batch).q[1], whole, rtol=2e-3)


def test_a_crop_keeps_its_tokens_pixels_hints_and_coordinates_together(scenes, tmp_path, small):
    config = small.changed({"size": (640, 192), "augment": {"feature_dropout": 0}, "batch_size": 1})
    loader = run_of(scenes / "few", tmp_path, config).loader
    for step in range(4):
        crop, whole = (next(loader.batches(step, zooms)) for zooms in (True, False))
        columns = crop.tokens.shape[2]
        (first,) = [at for at in range(41 - columns) if torch.equal(whole.tokens[:, :, at : at + columns], crop.tokens)]
        pixels = slice(8 * first, 8 * (first + columns))
        assert columns < 40 and torch.equal(whole.hint_q[..., pixels], crop.hint_q)
        assert torch.equal(whole.network_input[..., pixels], crop.network_input)
        expected = coordinates_from_extent(whole.extent, 12, 40)[..., first : first + columns]
        assert torch.allclose(coordinates_from_extent(crop.extent, 12, columns), expected, atol=1e-5)


def test_a_pairs_first_four_views_are_both_sides_plain_and_mirrored():
    for index in range(5):
        draws = [view_draw(index + 5 * turn, 5, DEFAULT.augment) for turn in range(4)]
        assert len({(draw.swap, draw.mirror) for draw in draws}) == 4 and draws[0].zoom == 1


def test_it_resumes_to_the_same_weights_even_without_its_cache(cli, scenes, tmp_path, monkeypatch, small):
    command = "train", scenes / "few", *tiny_options(tmp_path, small), "--out"
    cli(*command, "whole").ok()
    step, calls = Learner.step, count(1)
    monkeypatch.setattr(
        Learner, "step", lambda *given: (next(calls) == 5 and signal.raise_signal(signal.SIGINT)) or step(*given)
    )
    assert cli(*command, "broken").code == 130
    monkeypatch.setenv("FUSEDEPTH_CACHE", str(tmp_path / "other cache"))
    assert "Resuming from step 5" in cli(*command, "broken").ok().err
    whole, broken = (load_file(f"{run}/model.safetensors") for run in ("whole", "broken"))
    assert not [name for name in whole if not torch.equal(whole[name], broken[name])]


def test_views_stay_within_the_caches_limit(scenes, tmp_path, monkeypatch, small):
    monkeypatch.setenv("FUSEDEPTH_CACHE", str(tmp_path / "cache"))
    run = run_of(scenes / "train", tmp_path / "run", small.changed({"cache_gb": 0.02, "steps": 5000}))
    assert len(run.material.views) > 2 * len(run.material.training.pairs) > 10
    assert sum(path.stat().st_size for path in tmp_path.rglob("records")) <= 2e7


def test_less_time_means_fewer_tokens(monkeypatch, small):
    encoder = ViewEncoder(DepthNetwork(small.network).encoder, torch.device("cpu"), "float32")
    assert np.all(np.diff(encoder.views_per_s(np.array([200, 400, 800]))) < 0)
    monkeypatch.setattr(encoder, "views_per_s", lambda tokens: 6000 / tokens)
    sizes = [
        choose_size(DEFAULT.changed({"minutes": m}), (1242, 375), None, encoder.device, encoder) for m in (2, 10, 60)
    ]
    assert sizes[0] < sizes[1] == sizes[2]


def test_two_processes_from_python_equal_one_on_the_joined_batch(scenes, tmp_path, small):
    config = tiny_options(tmp_path, small, precision="float32", steps=3, max_gradient_norm=0)[1]
    heard, moments = [], []
    for devices in (1, 2):
        options = {"devices": devices, "batch_size": 4 // devices, "progress": heard.append, "device": "cpu"}
        run = fusedepth.train(scenes / "few", out=tmp_path / str(devices), config=config, **options)
        tensors = load_file(run.folder / "checkpoint.safetensors")
        moments.append(
            torch.cat([tensors[name].flatten() for name in sorted(tensors) if name.startswith(("exp_avg/", "mom"))])
        )
    assert (moments[0] - moments[1]).norm() < 0.01 * moments[0].norm()
    assert sum("on 2 x CPU" in one.text for one in heard) == 1


def test_fine_tuning_keeps_the_kind_of_network_whatever_the_preset(cli, scenes, trained, tmp_path, small):
    cli("train", scenes / "few", *tiny_options(tmp_path, small), "--out", "run").ok()
    cli("train", scenes / "few", "--init", "run", "--out", "next", "--steps", 2, "--preset", "fast").ok()
    assert fusedepth.load("next").info.network == small.network
    assert not build_config("accurate", None, {"init": str(trained)})[0].network.frozen


@pytest.mark.parametrize(
    ("options", "encoder", "frozen"),
    [
        ({}, DEFAULT.network.encoder, True),
        ({"network": {"encoder": "eva02_tiny_patch14_224"}}, "eva02_tiny_patch14_224", True),
        ({"network": {"encoder": "resnet50"}}, "resnet50", False),
        ({"pretrained": False}, "resnet18", False),
        ({"frozen_blocks": 6}, DEFAULT.network.encoder, False),
    ],
)
def test_the_recipe_follows_the_network(options, encoder, frozen):
    config = build_config("accurate", None, options)[0]
    assert (config.network.encoder, config.network.frozen, config.loss.warps) == (encoder, frozen, not frozen)


@pytest.mark.parametrize("encoder", ["vit_small_patch16_dinov3", "eva02_tiny_patch14_224", "vit_tiny_patch16_224"])
@pytest.mark.parametrize("frozen", [False, True])
def test_other_vits_take_any_size(encoder, frozen):
    network = DepthNetwork(
        DEFAULT.changed({"network": {"encoder": encoder, "frozen": frozen, "min_tokens": 16}}).network
    )
    assert network(torch.rand(1, 3, 75, 101), torch.tensor([[-1.0, 1, -1, 1]])).q[0].shape == (1, 1, 75, 101)


def test_an_encoder_of_one_size_fails_before_any_footage_is_cached(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEDEPTH_CACHE", str(tmp_path / "cache"))
    options = "--encoder", "swin_tiny_patch4_window7_224", "--no-pretrained"
    cli("train", scenes / "few", "--out", "run", *options).refused("swin_tiny", "plain ViT")
    assert not (tmp_path / "cache").exists()


def test_orthogonalising_evens_out_the_singular_values():
    matrix = torch.randn(40, 20, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1.5, 20)
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert values.min() > 0.6 and values.max() < 1.3


def test_a_teacher_fills_in_what_matching_leaves_out(scenes, trained):
    alone, taught = (material_of(scenes / "few", TINY.changed(one)).training for one in ({}, {"teacher": str(trained)}))
    filled = (alone.hints["weight"] == 0)[:, 0]
    assert filled.mean() > 0.02 and taught.hints["weight"].all()
    truths = [render(street(np.random.default_rng(pair.row)), RIG.left.resized((112, 32)))[1] for pair in taught.pairs]
    ratios = RIG.left.relative_focal / taught.hints["q"][:, 0] / np.array(truths)
    assert np.nanmedian(np.abs(ratios[filled] - 1)) < 0.2


def test_a_teacher_has_no_say_in_frames_unlike_its_footage(scenes, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEDEPTH_CACHE", str(tmp_path))
    monkeypatch.setattr(Familiarity, "forward", lambda _, image, *others: torch.zeros(len(image), dtype=torch.bool))
    alone, taught = (material_of(scenes / "few", TINY.changed(one)).training for one in ({}, {"teacher": str(trained)}))
    assert alone.hints.tobytes() == taught.hints.tobytes()


def test_one_command_trains_the_teacher_once_and_then_its_pupil(cli, scenes, tmp_path, monkeypatch, small):
    monkeypatch.setitem(teaching.PRESETS, "accurate", small)
    command, step, calls = (
        ("train", scenes / "few", "--out", "run", *tiny_options(tmp_path, taught=True, steps=3)),
        Learner.step,
        count(1),
    )

    def killed(*given):
        if next(calls) == 4:  # the pupil's first
            raise SystemExit(137)
        return step(*given)

    monkeypatch.setattr(Learner, "step", killed)
    assert cli(*command).code == 137
    cli(*command).ok()
    assert next(calls) == 8 and fusedepth.load("run/teacher").info.network.frozen
    assert str(tmp_path).encode() not in (tmp_path / "run/model.safetensors").read_bytes()
    cli(*command, "--teacher", "run", "--overwrite").refused("its own teacher")


def test_a_teacher_with_too_little_time_is_done_without(cli, scenes, tmp_path, monkeypatch, small):
    brief = Request(source=Source(data=scenes / "few"), config=small.changed({"minutes": 0.001}))
    monkeypatch.setattr(
        "fusedepth.training.train.teacher_request", lambda request: brief if request.config.taught else None
    )
    assert (
        "matching alone" in cli("train", scenes / "few", "--out", "run", *tiny_options(tmp_path, taught=True)).ok().err
    )


@pytest.mark.parametrize(
    ("length", "taught"), [({}, True), ({"epochs": 1}, False), ({"minutes": 2}, False), ({"minutes": 45}, True)]
)
def test_only_a_long_fast_run_trains_a_teacher(length, taught):
    assert build_config("fast", None, length)[0].taught == taught


@pytest.mark.parametrize("loss", [{"hints": 0}, {"appearance_scales": 2}])
def test_fast_warps_for_a_config_that_counts_on_it(trained, loss):
    for options in ({}, {"init": str(trained)}):
        assert not PRESETS["fast"].loss.warps and build_config("fast", None, options | {"loss": loss})[0].loss.warps
    with pytest.raises(fusedepth.UserError, match="nothing teaches"):
        build_config("fast", None, {"loss": {"hints": 0, "appearance": 0}})
