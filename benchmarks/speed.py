"""The CPU's speed tables. They need `pip install transformers`."""

import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path

import torch
from common import SCRATCH, fusedepth, parser, row, table, train
from helpers import write_video
from peers import PEERS
from timing import add_clock_option, medians_ms, timed

from fusedepth import evaluate as evaluate_here
from fusedepth import load
from fusedepth import predict as predict_files
from fusedepth.cli.memory import reuse_freed_memory
from fusedepth.geometry.view import resize
from fusedepth.media.images import decode_image, images_in, write_image
from fusedepth.model.file import read_model
from fusedepth.model.routes import CameraChoice
from fusedepth.model.runtimes import import_openvino
from fusedepth.model.torch_model import TorchModel
from fusedepth.parallel import parallel_map

TABLES = "runtimes", "int8", "uncertainty", "files"
options = parser(__doc__)
options.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="which to print")
for preset in PEERS:
    options.add_argument(f"--{preset}", type=Path, help="a run on kitti-630, instead of a brief one")
add_clock_option(options)
args = options.parse_args()
reuse_freed_memory()
KITTI = args.data / "kitti-630"
DRIVE = KITTI / "train/2011_09_26/2011_09_26_drive_0005_sync"  # enough for uncertainty and familiarity
IMAGES = images_in(KITTI / "test/training/image_2")
SMALL, LARGE = (640, 192), (1920, 576)


def milliseconds(calls, **counts):
    return medians_ms({name: partial(timed, call, args.clock) for name, call in calls.items()}, **counts)


@cache
def run_of(preset):
    """`accurate` chooses its own size, since that decides its tokens."""
    if not vars(args)[preset]:
        size = {"size": SMALL} if preset == "fast" else {}
        train(DRIVE, preset, preset, args.weights, steps=20, batch_size=2, **size)
    return (vars(args)[preset] or SCRATCH / preset).absolute()


@cache
def exported(preset, size, int8=False):
    path = SCRATCH / f"{preset}-{size[0]}{'-int8' * int8}.onnx"
    fusedepth(
        "export", run_of(preset), "--out", path, "--size", "{}x{}".format(*size), *["--int8", KITTI / "train"] * int8
    )
    return path


def predicting(model, size, **settings):
    """Past the first frames, on which it may change runtime."""
    model = load(model, device="cpu", **settings) if isinstance(model, Path) else model
    call = partial(model.predict, resize(decode_image(IMAGES[0]), size), resized=True)
    for _ in range(3):
        call()
    return call


def in_openvino(graph, example):
    """With OpenVINO's own settings, and so in bfloat16 where the processor has it."""
    return partial(import_openvino().Core().compile_model(graph, "CPU").create_infer_request().infer, example)


def runtimes_table():
    from fusedepth.exporting.graph import graph_of

    for (preset, (name, peer, shape)), size in product(PEERS.items(), (SMALL, LARGE)):
        graph = exported(preset, size)
        calls = {
            "the graph in OpenVINO": in_openvino(graph, resize(decode_image(IMAGES[0]), size)[None]),
            "load(run)": predicting(run_of(preset), size),
            "load(graph)": predicting(graph, size),
            "load(run), PyTorch": predicting(run_of(preset), size, openvino=False),
            "load(graph), ONNX Runtime": predicting(graph, size, openvino=False),
        }
        if size == SMALL:
            module, example = peer().eval(), torch.rand(1, 3, *shape)
            (SCRATCH / "peer.onnx").write_bytes(graph_of(module, example, ["depth"]).SerializeToString())
            calls[f"{name}, OpenVINO"] = in_openvino(SCRATCH / "peer.onnx", example.numpy())
            calls[f"{name}, PyTorch"] = torch.inference_mode()(partial(module, example))
        ms = milliseconds(calls)
        table(f"`{preset}`, one {size[0]}x{size[1]} frame", "ms", "Times the first row", "Times load(run)")
        for way, value in ms.items():
            row(way, f"{value:.1f}", *(f"{value / ms[base]:.2f}" for base in ("the graph in OpenVINO", "load(run)")))


def int8_table():
    table("`accurate`, exported", "Runtime", "ms", "Times as fast as float32 there", "Abs Rel")
    kinds = {"float32": (False, "float32"), "auto": (False, "auto"), "int8": (True, "auto")}
    ways = [(kind, True) for kind in kinds] + [("float32", False), ("int8", False)]
    graphs = {kind: exported("accurate", SMALL, int8) for kind, (int8, _) in kinds.items()}
    models = {
        (kind, use): load(graphs[kind], device="cpu", precision=kinds[kind][1], openvino=use) for kind, use in ways
    }
    ms = milliseconds({way: predicting(model, SMALL) for way, model in models.items()}, rounds=4)
    for (kind, use), model in models.items():
        abs_rel = evaluate_here(model, KITTI / "test", protocol="kitti2015").abs_rel
        ratio = ms["float32", use] / ms[kind, use]
        row(kind, "OpenVINO" if use else "ONNX Runtime", f"{ms[kind, use]:.1f}", f"{ratio:.2f}", f"{abs_rel:.4f}")


def uncertainty_table():
    table("One 640x192 frame", "ms", "ms without the uncertainty head", "The head's share")
    for preset, use in product(PEERS, (True, False)):
        calls = {}
        for has in (True, False):
            network, info = read_model(run_of(preset) / "model.safetensors")
            assert info.has_uncertainty, "this run held no frames out"
            info = info.model_copy(update={"has_uncertainty": has})
            calls[has] = predicting(TorchModel(network, info, torch.device("cpu"), "auto", False, use), SMALL)
        whole, without = milliseconds(calls, rounds=60 if preset == "fast" else 8).values()
        row(
            f"{preset}, {'OpenVINO' if use else 'PyTorch'}",
            f"{whole:.2f}",
            f"{without:.2f}",
            f"{1 - without / whole:.1%}",
        )


def network_alone(model, batches):
    with model.lanes() as lanes:
        list(parallel_map(model.run, batches, lanes))


def predict(model, source):
    predict_files(model, source, out=tempfile.mkdtemp(dir=SCRATCH), resized=True)


def files_table():
    frames = [resize(decode_image(image), (640, 192)) for image in IMAGES] * 3
    for index, pixels in enumerate(frames):
        write_image(SCRATCH / f"folder/{index}.jpg", pixels)
    write_video(SCRATCH / "short.mp4", frames)
    write_video(SCRATCH / "long.mp4", frames * 4)
    sources = {"folder": len(frames), "short.mp4": len(frames), "long.mp4": 4 * len(frames)}
    table(
        "predict on 640x192 frames", "Network alone, images/s", *(f"{name}, {n} frames" for name, n in sources.items())
    )
    for preset in PEERS:
        model = load(run_of(preset), device="cpu", openvino=True)
        batch = [model.prepare(frames[0], CameraChoice(resized=True))] * model.batch_size
        network_alone(model, [batch])
        calls = {"alone": partial(network_alone, model, [batch] * (len(frames) // len(batch)))}
        calls |= {source: partial(predict, model, SCRATCH / source) for source in sources}
        alone_ms, *whole_ms = milliseconds(calls, rounds=3, repeats=1, warm_up=0).values()
        rate = 1000 * len(frames) / alone_ms
        row(preset, f"{rate:.1f}", *(f"{1000 * n / ms / rate:.0%}" for n, ms in zip(sources.values(), whole_ms)))

    one_image = IMAGES[0], "--out", SCRATCH / "out", "--resized"
    table("Command", "Seconds, best of 3")
    for name, command in {
        "--help": ["--help"],
        "predict, one image": ["predict", run_of("accurate"), *one_image],
        "predict, one image, ONNX file": ["predict", exported("accurate", SMALL), *one_image],
        "check, kitti-630": ["check", KITTI / "train", "--picture", SCRATCH / "check.png"],
    }.items():
        row(name, f"{min(fusedepth(*command).seconds for _ in range(3)):.2f}")


for name in args.tables:
    globals()[f"{name}_table"]()
