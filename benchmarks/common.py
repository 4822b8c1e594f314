"""Running the real commands, and printing tables."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import tomli_w
import torch

from fusedepth.hardware import describe, pick_device
from fusedepth.training.presets import build_config

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the helpers that make raw footage and videos

HAS_GPU = torch.cuda.is_available()
_SCRATCH = tempfile.TemporaryDirectory(prefix="fusedepth-benchmark-")
SCRATCH = Path(_SCRATCH.name)


@dataclass
class Finished:
    out: str
    err: str
    seconds: float
    peak_mb: float
    """Of the process's own memory. Pages of the cache, which the system drops at will, are not counted."""

    @property
    def rate(self):
        """Images a second, or a frozen encoder's crops: the median of the stretches between validations."""
        return median(map(float, re.findall(r"([\d.]+) images/s", self.err)))


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="holds kitti-630, library, drone, office and drive")
    result.add_argument("--weights", type=Path, help="a folder of ENCODER.safetensors, where there is no network")
    return result


def fusedepth(*arguments):
    started_s, peak_kb = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen([sys.executable, "-m", "fusedepth", *map(str, arguments)], stdout=out, stderr=err)
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon"):
                    peak_kb = max(peak_kb, int(line.split()[1]))
            time.sleep(0.02)
        seconds = time.monotonic() - started_s
        texts = [os.pread(file.fileno(), 1 << 24, 0).decode() for file in (out, err)]
    if process.returncode:
        sys.exit(texts[1])
    return Finished(*texts, seconds, peak_kb / 1000)


def train(data, name, preset="accurate", weights=None, **settings):
    """`fusedepth train` into SCRATCH / name."""
    config = build_config(preset, None, settings)[0]
    if weights and config.pretrained:
        settings["encoder_weights"] = str(weights / f"{config.network.encoder}.safetensors")
    (SCRATCH / "config.toml").write_text(tomli_w.dumps(settings))
    options = "--preset", preset, "--config", SCRATCH / "config.toml", "--overwrite"
    return fusedepth("train", data, "--out", SCRATCH / name, *options)


def score(name, data, footage, *options):
    """On the test scenes of kitti-630, library, drone or office."""
    protocol = ["kitti2015"] if footage == "kitti-630" else ["depth", "--png-scale", 1000, "--max-depth", 10]
    return evaluate(name, data / footage / "test", *protocol, *options)


def evaluate(name, data, protocol, *options):
    options = "--protocol", protocol, "--json", "--report", SCRATCH / "report.html", *options
    return json.loads(fusedepth("evaluate", SCRATCH / name, data, *options).out)


def row(*cells):
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def table(*titles):
    print(f"\n{describe(pick_device())}, torch {torch.__version__}\n")
    row(*titles)
    print("|---" * len(titles) + "|")
