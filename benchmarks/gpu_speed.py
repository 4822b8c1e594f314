"""Training and prediction on a GPU. With --rehearse, it runs briefly on any device."""

from functools import partial

import torch
from common import HAS_GPU, SCRATCH, parser, row, table, train
from peers import Monodepth2
from timing import medians_ms, timed

from fusedepth import load
from fusedepth.geometry.view import resize
from fusedepth.media.images import decode_image, images_in
from fusedepth.replay import Replay

TABLES = "training", "compiled", "prediction"
options = parser(__doc__)
options.add_argument("--rehearse", action="store_true")
options.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
args = options.parse_args()
DRIVE = args.data / "kitti-630/train/2011_09_26/2011_09_26_drive_0005_sync"
SMALL, LARGE = (640, 192), (1024, 384)


def training_table(runs=(("accurate", SMALL, 1000), ("fast", SMALL, 600), ("paper", LARGE, 300)), compiled=False):
    table("Training" + ", compiled" * compiled, "Images or crops a second", "The whole command, s")
    for preset, size, steps in runs:
        length = {"steps": 2, "batch_size": 1} if args.rehearse else {"steps": steps}
        done = train(DRIVE, "run", preset, args.weights, size=size, compile=compiled and HAS_GPU, **length)
        row(f"`{preset}`, {size[0]}x{size[1]}", round(done.rate), round(done.seconds))


def compiled_table():
    training_table([("paper", LARGE, 300)], compiled=True)


def replayed(replay):
    """The kernels alone. Twenty replays share one wait for the device."""
    for _ in range(20):
        replay.recorded[0].replay()
    torch.cuda.synchronize()


@torch.inference_mode()
def tuned_peer():
    network = Monodepth2().eval().to("cuda", torch.bfloat16, memory_format=torch.channels_last)
    image = torch.rand(1, 3, *LARGE[::-1]).to("cuda", torch.bfloat16, memory_format=torch.channels_last)
    replay = Replay(lambda tensors: network(*tensors), image.device)
    for _ in range(3):
        replay([image])
    return replay


def milliseconds(call):
    return medians_ms({"": partial(timed, call)}, rounds=1, repeats=1 if args.rehearse else 50, warm_up=3)[""]


def prediction_table():
    table("One 1024x384 frame", "From 8-bit pixels to metres, ms", "The kernels alone, ms")
    frame = resize(decode_image(images_in(args.data / "kitti-630/test/training/image_2")[0]), LARGE)
    for preset in ("fast", "paper", "accurate"):
        train(DRIVE, preset, preset, args.weights, steps=1, batch_size=1, size=LARGE)
        model = load(SCRATCH / preset, post_process=False, allow_unfamiliar=True)
        whole_ms = milliseconds(partial(model.predict, frame, resized=True))
        row(f"`{preset}`", whole_ms, milliseconds(partial(replayed, model.replay)) / 20 if HAS_GPU else "")
    if HAS_GPU:
        row("monodepth2's network", "", milliseconds(partial(replayed, tuned_peer())) / 20)


for name in args.tables:
    globals()[f"{name}_table"]()
