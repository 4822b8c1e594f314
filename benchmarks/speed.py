"""The speed tables. The CPU's need `pip install transformers`; the GPU's are printed where there is one."""

import os
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np
import torch
from common import HAS_GPU, SCRATCH, evaluate, fusedepth, parser, row, table, train
from helpers import write_video
from peers import DepthAnything, Monodepth2

from fusedepth import load
from fusedepth import predict as predict_files
from fusedepth import train as train_here
from fusedepth.cli.memory import reuse_freed_memory
from fusedepth.exporting.export import write_graph
from fusedepth.geometry.view import resize
from fusedepth.media.images import decode_image, images_in, write_image
from fusedepth.model.routes import CameraChoice
from fusedepth.parallel import parallel_map

options = parser(__doc__)
options.add_argument("--rehearse", action="store_true", help="run the GPU's measurements briefly on any device")
options.add_argument("--compile", action="store_true", help="also time compiled training, as long runs get it")
args = options.parse_args()
sys.modules["openvino_telemetry"] = None  # OpenVINO would otherwise send usage statistics
reuse_freed_memory()
KITTI = args.data / "kitti-630"
DRIVE = KITTI / "train/2011_09_26/2011_09_26_drive_0023_sync"
IMAGES = images_in(KITTI / "test/training/image_2")


def milliseconds(calls, rounds=5, repeats=4, warm_up=1):
    """Medians, with the contestants taking turns so that they share any drift in the machine."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for repeat in range(-warm_up, repeats):
                started_s = time.perf_counter()
                call()
                times[name] += [1000 * (time.perf_counter() - started_s)] * (repeat >= 0)
    return {name: float(np.median(values)) for name, values in times.items()}


def untrained(preset, size):
    """`accurate` chooses its own size, since that decides its tokens."""
    train(DRIVE, preset, preset, args.weights, steps=1, batch_size=1, **{} if preset == "accurate" else {"size": size})
    return SCRATCH / preset


def in_openvino(path, example):
    import openvino

    return partial(openvino.Core().compile_model(path, "CPU").create_infer_request().infer, example)


def peer_in_openvino(module, example):
    write_graph(module, example, "depth", SCRATCH / "peer.onnx")
    return in_openvino(SCRATCH / "peer.onnx", example.numpy())


def network_alone(model, batches):
    with model.lanes() as lanes:
        list(parallel_map(model.run, batches, lanes))


def predict(model, source):
    predict_files(model, source, out=tempfile.mkdtemp(dir=SCRATCH), resized=True)


def cpu_tables():
    frame = resize(decode_image(IMAGES[0]), (640, 192))
    models, calls = {}, {}
    for preset in ("fast", "accurate"):
        fusedepth("export", untrained(preset, (640, 192)), "--out", SCRATCH / f"{preset}.onnx", "--size", "640x192")
        models[preset] = load(SCRATCH / preset, device="cpu")
        calls[f"{preset}, predict"] = partial(models[preset].predict, frame, resized=True)
        calls[f"{preset}, ONNX Runtime"] = partial(load(SCRATCH / f"{preset}.onnx").predict, frame)
        calls[f"{preset}, OpenVINO"] = in_openvino(SCRATCH / f"{preset}.onnx", frame[None])
    for name, peer, shape in (
        ("monodepth2", Monodepth2(), (192, 640)),
        ("Depth Anything", DepthAnything(), (196, 644)),
    ):
        example = torch.rand(1, 3, *shape)
        calls[f"{name}, PyTorch"] = torch.inference_mode()(partial(peer.eval(), example))
        calls[f"{name}, OpenVINO"] = peer_in_openvino(peer, example)
    ms = milliseconds(calls)
    table("One 640x192 image", "ms", "Times as fast as the peer in the same runtime")
    for name, value in ms.items():
        system, runtime = name.split(", ")
        peer = {"fast": "monodepth2", "accurate": "Depth Anything"}.get(system)
        rival = ms.get(f"{peer}, {'PyTorch' if runtime == 'predict' else runtime}")
        row(name, f"{value:.1f}", f"{rival / value:.1f}" if rival else "")

    frames = [resize(decode_image(image), (640, 192)) for image in IMAGES] * 3
    for index, pixels in enumerate(frames):
        write_image(SCRATCH / f"folder/{index}.jpg", pixels)
    write_video(SCRATCH / "short.mp4", frames)
    write_video(SCRATCH / "long.mp4", frames * 4)
    sources = {"folder": len(frames), "short.mp4": len(frames), "long.mp4": 4 * len(frames)}
    table(
        "predict on 640x192 frames", "Network alone, images/s", *(f"{name}, {n} frames" for name, n in sources.items())
    )
    for preset, model in models.items():
        batch = [model.prepare(frame, CameraChoice(resized=True))] * model.batch_size
        calls = {"alone": partial(network_alone, model, [batch] * (len(frames) // len(batch)))}
        calls |= {source: partial(predict, model, SCRATCH / source) for source in sources}
        alone_ms, *whole_ms = milliseconds(calls, rounds=3, repeats=1, warm_up=0).values()
        rate = 1000 * len(frames) / alone_ms
        row(preset, f"{rate:.1f}", *(f"{1000 * n / ms / rate:.0%}" for n, ms in zip(sources.values(), whole_ms)))

    table("Command", "Seconds, best of 3")
    for name, command in {
        "--help": ["--help"],
        "predict, one image": ["predict", SCRATCH / "accurate", IMAGES[0], "--out", SCRATCH / "out"],
        "predict, one image, ONNX file": ["predict", SCRATCH / "accurate.onnx", IMAGES[0], "--out", SCRATCH / "out"],
        "check, kitti-630": ["check", KITTI / "train", "--picture", SCRATCH / "check.png"],
    }.items():
        row(name, f"{min(fusedepth(*command).seconds for _ in range(3)):.2f}")


def gpu_tables():
    data, steps = (DRIVE, 2) if args.rehearse else (KITTI / "train", 1500)
    table("Measurement", "Result")
    for preset, size in (("accurate", (640, 192)), ("paper", (1024, 384))):
        settings = {"size": size, "steps": steps} | ({"batch_size": 1} if args.rehearse else {})
        for compiled in (False, True) if args.compile else (False,):
            rate = train(data, "run", preset, args.weights, **settings, compile=compiled).rate
            row(f"train {preset}, {size[0]}x{size[1]}{', compiled' * compiled}", f"{rate} images/s")
    if HAS_GPU:
        train_here(DRIVE, out=SCRATCH / "run", preset="paper", steps=5, overwrite=True)
        row("peak memory, paper at 1024x384, batch 8", f"{torch.cuda.max_memory_reserved() / 1e9:.1f} GB")
    for state in ("cold", "warm"):
        with patch.dict(os.environ, FUSEDEPTH_CACHE=str(SCRATCH / "cache")):
            seconds = train(data, "run", weights=args.weights, steps=min(steps, 800)).seconds
        abs_rel = evaluate("run", KITTI / "test", "kitti2015")["abs_rel"]
        row(f"a short run, footage cache {state}", f"{seconds:.0f} s to Abs Rel {abs_rel:.3f}")
    for preset in ("paper", "fast"):
        model = load(untrained(preset, (1024, 384)), post_process=False)
        batch = [model.prepare(IMAGES[0], CameraChoice(resized=True))]
        row(
            f"one 1024x384 image, {preset}, copies included",
            f"{milliseconds({'': partial(model.run, batch)})['']:.2f} ms",
        )


if HAS_GPU or args.rehearse:
    gpu_tables()
if not args.rehearse and find_spec("openvino") and find_spec("transformers"):
    cpu_tables()
