"""Time and memory as the input grows: pairs to train on, an hour of video, and frames to predict."""

import argparse
import os
from pathlib import Path

import av
import cv2
import numpy as np
from common import SCRATCH, fusedepth, row, table, train
from drives import CAMERA, driven, frames_of
from helpers import pairs_of, write_video

from fusedepth.demo.scenes import CAMERA_HEIGHT_M, STREET_RIG, save_scenes, street

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("parts", nargs="*", default=["pairs", "hour", "camera", "predict"])
parts = options.parse_args().parts
os.environ["FUSEDEPTH_CACHE"] = str(SCRATCH / "cache")
STEPS, FREE_GB = 150, 2
SMALL = {"preset": "fast", "pretrained": False, "size": (208, 64)}
save_scenes(SCRATCH / "scenes", street, STREET_RIG, range(30), with_truth=False)
pairs = pairs_of(SCRATCH / "scenes")


def available_bytes():
    return 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])


def looped(source, path, repeats):
    """A long video, made of a short one's packets."""
    with av.open(str(path), "w") as out, av.open(str(source)) as clip:
        stream, span = out.add_stream_from_template(clip.streams.video[0]), clip.streams.video[0].duration
        for repeat in range(repeats):
            clip.seek(0)
            for packet in filter(lambda packet: packet.size, clip.demux(video=0)):
                # Written at 10 frames a second, and played at 30.
                packet.pts, packet.dts = ((stamp + repeat * span) // 3 for stamp in (packet.pts, packet.dts))
                packet.stream = stream
                out.mux(packet)


if "pairs" in parts:
    table("Pairs", "First run, s", "Again from the cache, s", "Images/s", "Peak memory, MB")
    for count in (630, 6300, 25_000):
        folder = SCRATCH / str(count)
        for side in ("left", "right"):
            (folder / side).mkdir(parents=True)
            for index in range(count):
                (folder / side / f"{index}.png").hardlink_to(SCRATCH / f"scenes/{side}/{index % 30:06d}.png")
        (folder / "rig.toml").hardlink_to(SCRATCH / "scenes/rig.toml")
        cold, warm = (train(folder, "run", **SMALL, steps=STEPS) for _ in range(2))
        row(count, round(cold.seconds), round(warm.seconds), warm.rate, round(max(cold.peak_mb, warm.peak_mb)))
    cache_gb = max(path.stat().st_size for path in (SCRATCH / "cache").glob("*/records")) / 1e9
    ballast = np.ones(available_bytes() - int(FREE_GB * 1e9), np.uint8)  # pushes the cache out of memory
    tight = train(folder, "run", **SMALL, steps=STEPS)
    del ballast
    label = f"{count}: a {cache_gb:.1f} GB cache, with {FREE_GB} GB of memory free"
    row(label, "", round(tight.seconds), tight.rate, round(tight.peak_mb))

if "hour" in parts:
    table("720p side-by-side video", "Seconds, with --cache-gb 0.5", "Peak memory, MB")
    (SCRATCH / "video").mkdir()
    views = [np.hstack([cv2.resize(view[:, 75:245], (1280, 720)) for view in pair]) for pair in pairs[:10]]
    write_video(SCRATCH / "short.mp4", (view for view in views for _ in range(15)))
    for minutes in (6, 60):
        looped(SCRATCH / "short.mp4", SCRATCH / "video/long.mp4", 12 * minutes)
        done = train(SCRATCH / "video", "run", "fast", pretrained=False, steps=1, cache_gb=0.5)
        row(f"{minutes} minutes", round(done.seconds), round(done.peak_mb))

if "camera" in parts:
    table("An hour of one camera's 1080p video", "Seconds, with --minutes 3", "Peak memory, MB")
    camera = CAMERA.cropped(0, -42, (320, 180))
    frames = (frame for seed in range(10) for frame in frames_of(driven(seed, 15), camera))
    write_video(SCRATCH / "short.mp4", (cv2.resize(frame, (1920, 1080)) for frame in frames), crf=30)
    looped(SCRATCH / "short.mp4", SCRATCH / "dash.mp4", 720)
    scale = "--focal", 6 * camera.fx, "--height", CAMERA_HEIGHT_M
    done = fusedepth("train", SCRATCH / "dash.mp4", "--out", SCRATCH / "dash", *scale, "--minutes", 3)
    row(
        next(line for line in done.err.splitlines() if line.startswith("Training")),
        round(done.seconds),
        round(done.peak_mb),
    )

if "predict" in parts:
    table("Frames of video to predict", "Seconds", "Peak memory, MB")
    train(SCRATCH / "scenes", "run", **SMALL, steps=1)
    write_video(SCRATCH / "short.mp4", (pairs[index % 30][0] for index in range(100)))
    for count in (1000, 10_000):
        looped(SCRATCH / "short.mp4", SCRATCH / "long.mp4", count // 100)
        done = fusedepth("predict", SCRATCH / "run", SCRATCH / "long.mp4", "--out", SCRATCH / "out")
        row(count, round(done.seconds), round(done.peak_mb))
