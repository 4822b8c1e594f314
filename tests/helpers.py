import json
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import tomli_w
import torch
from PIL import ExifTags, Image

from fusedepth.calibration.rig_file import raw_rig_text
from fusedepth.demo.scenes import STREET_RIG as RIG
from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens
from fusedepth.media.images import decode_image, images_in
from fusedepth.model.check import relative_gap as relative_gap
from fusedepth.model.file import read_model, write_tensors
from fusedepth.model.info import MODEL
from fusedepth.recordings.source import Source
from fusedepth.training.footage import checked_recordings
from fusedepth.training.material import Amounts, gather
from fusedepth.training.presets import PRESETS, TUNED
from fusedepth.training.request import Request
from fusedepth.training.run import new_run
from fusedepth.training.run_folder import RunFolder
from fusedepth.training.team import Team

FIXTURES = Path(__file__).parent / "fixtures"
TINY = PRESETS["fast"].changed(
    {
        "network": {"encoder": "test_resnet"},
        "pretrained": False,
        "taught": False,
        "loss": TUNED.loss.model_dump(),  # which warps too
        "muon": False,
        "weight_decay": 0.01,
        "size": (112, 32),
        "batch_size": 8,
        "learning_rate": 4e-3,
        "steps": 2,
    }
)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)

    def refused(self, *words):
        assert self.code != 0
        assert all(word in self.err for word in words), self.err


def tiny_options(folder, base=TINY, **changes):
    """Options for a run that takes a second."""
    path = folder / "tiny.toml"
    path.write_text(tomli_w.dumps(base.changed(changes).model_dump(exclude_none=True)))
    return "--config", path, "--device", "cpu"


def pairs_of(folder):
    return [(decode_image(left), decode_image(folder / "right" / left.name)) for left in images_in(folder / "left")]


def median_gap(a, b):
    """For two different inputs, whose depth edges do not line up."""
    return float(np.nanmedian(np.abs(a / b - 1)))


def exif_of(**tags):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "phone"
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in tags.items()})
    return exif


def with_lens(run, lens, folder):
    """A copy of a run's model, as if its frames had been rectified from this raw lens."""
    network, info = read_model(run / "model.safetensors")
    cameras = [replace(one, view=replace(one.view, lens=lens)) for one in info.cameras]
    path = folder / "raw.safetensors"
    write_tensors(MODEL, path, network.state_dict(), info.model_copy(update={"cameras": cameras}))
    return path


def write_video(path, frames, times_s=None, codec="h264", aspect=1, crf=12):
    with av.open(str(path), "w") as container:
        options = {
            "h264": {"crf": str(crf), "preset": "veryfast"},
            "hevc": {"x265-params": "log-level=none:open-gop=1"},
        }
        stream = container.add_stream(codec, 10, {"g": "25"} | options.get(codec, {"qmax": "3", "bf": "2"}))
        tick = Fraction(1, 10 if times_s is None else 1000)
        stream.codec_context.time_base, stream.codec_context.sample_aspect_ratio = tick, Fraction(aspect)
        for index, pixels in enumerate(frames):
            if not index:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = index if times_s is None else round(times_s[index] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def read_video(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


class RawRig:
    """Distorts and de-rectifies frames of `RIG`, by OpenCV's own functions."""

    def __init__(self):
        self.lenses = [
            Lens(Camera(320, 96, 204.0, 204.0, 161.0, 47.0), (-0.12, 0.03, 0.0, 0.0)),
            Lens(Camera(320, 96, 206.0, 206.0, 157.0, 49.0), (-0.11, 0.02, 0.0, 0.0)),
        ]
        self.turns = [cv2.Rodrigues(np.array(turn))[0] for turn in ((0.006, 0.008, 0.004), (-0.006, -0.005, -0.006))]
        pixels = np.indices((96, 320))[::-1].reshape(2, -1).T.astype(float)[:, None]
        self.maps = [
            cv2.undistortPoints(pixels, lens.camera.matrix, np.array(lens.distortion), R=turn, P=RIG.left.matrix)
            .reshape(96, 320, 2)
            .astype(np.float32)
            for lens, turn in zip(self.lenses, self.turns)
        ]
        self.rotation = self.turns[1].T @ self.turns[0]
        self.translation_m = self.turns[1].T @ [-RIG.baseline_m, 0, 0]

    def frames(self, pair):
        return [
            cv2.remap(view, at, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            for view, at in zip(pair, self.maps)
        ]

    def depth_m(self, rectified_m):
        rays = np.concatenate([self.maps[0], np.ones((96, 320, 1))], axis=2) @ np.linalg.inv(RIG.left.matrix).T
        return (cv2.remap(rectified_m, self.maps[0], None, cv2.INTER_NEAREST) * (rays @ self.turns[0])[..., 2]).astype(
            np.float32
        )

    def text(self):
        return raw_rig_text(*self.lenses, cv2.Rodrigues(self.rotation)[0], self.translation_m)


def run_of(data, folder, config=TINY, device="cpu", **options):
    """A new run, ready for its first step."""
    request = Request(source=Source(data=data, **options), config=config)
    return new_run(request, RunFolder(folder), Team(torch.device(device)), 0)


def material_of(data, config=TINY, **options):
    recordings = checked_recordings(Request(source=Source(data=data, **options), config=config))
    return gather(recordings, config, config.size, torch.device("cpu"), None, Amounts())
