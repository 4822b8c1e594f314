"""`predict` in this release against 0.1.0, each on a `fast` model of its own, as installed and in its own process."""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from timing import add_clock_option, medians_ms

WORKER = """
import sys, time, numpy, fusedepth
from PIL import Image
path, image, clock, options = sys.argv[1:]
is_new = options != "old"
model = fusedepth.load(path, device="cpu", **eval(options) if is_new else {})
frame = numpy.asarray(Image.open(image).convert("RGB").resize((640, 192)))
for _ in sys.stdin:
    started_s = getattr(time, clock)()
    model.predict(frame, **{"resized": True} if is_new else {})
    print(getattr(time, clock)() - started_s, flush=True)
"""

TUNED = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("image", type=Path, help="a frame of the models' camera")
options.add_argument("model", type=Path)
options.add_argument("old_source", type=Path, help="the src folder of a checkout of 0.1.0")
options.add_argument("old_model", type=Path)
add_clock_option(options)
args = options.parse_args()


def timer(model, keywords, **environment):
    command = [sys.executable, "-c", WORKER, model, args.image, args.clock.__name__, keywords]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return partial(ask, subprocess.Popen(command, env=os.environ | environment, **pipes))


def ask(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


ms = medians_ms(
    {
        "0.1.0": timer(args.old_model, "old", PYTHONPATH=str(args.old_source)),
        "now": timer(args.model, "{}"),
        "now, without OpenVINO": timer(args.model, "{'openvino': False}"),
        "the same, with the allocator tuned as in commands and 0.1.0": timer(
            args.model, "{'openvino': False}", **TUNED
        ),
    },
    rounds=20,
    warm_up=3,
)
for name, value in ms.items():
    print(f"{name}: {value:.1f} ms, {value / ms['0.1.0']:.2f} of 0.1.0's time")
