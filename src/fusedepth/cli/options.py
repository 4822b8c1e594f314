"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

Layouts = StrEnum("Layouts", {"side": "side-by-side", "top": "top-bottom"})
Precisions = StrEnum("Precisions", ["auto", "bfloat16", "float32"])


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("must be positive")
    return value


Data = Annotated[Path, Argument(help="A folder, list file, video, bag, image or manifest.")]
Right = Annotated[Path | None, Option(help="The right camera's folder, video or image.")]
List = Annotated[Path | None, Option("--list", help="A list of frames, relative to DATA.")]
Calibration = Annotated[list[Path] | None, Option(help="A calibration file. Repeat it for two files.")]
Focal = Annotated[float | None, Option(metavar="PX", callback=positive, help="The rectified frames' focal length.")]
Baseline = Annotated[float | None, Option(metavar="M", help="The distance between the cameras, in metres.")]
Layout = Annotated[Layouts | None, Option(help="How one frame holds both views. Detected by default.")]
Topics = Annotated[tuple[str, str] | None, Option(metavar="LEFT RIGHT", help="A bag's image topics.")]
Topic = Annotated[str | None, Option(metavar="NAME", help="A bag's image topic, for one camera.")]
Mask = Annotated[list[Path] | None, Option(help="An image, black where to ignore. Twice for left and right.")]
TimeOffset = Annotated[
    float | None, Option(metavar="S", help="How long after the left frames the right ones, poses or speeds start.")
]
Swap = Annotated[bool, Option("--swap", help="Exchange left and right.")]
Resized = Annotated[bool, Option("--resized", help="The frames were resized, not cropped, since calibrating.")]
Fisheye = Annotated[
    bool | None, Option("--fisheye/--no-fisheye", help="The calibration's lens model, where it is in doubt.")
]
OneCamera = Annotated[bool, Option("--one-camera", help="Use only the left view of stereo footage.")]
Poses = Annotated[
    Path | None, Option(metavar="FILE|TOPIC", help="One camera's poses in metres: KITTI's, TUM's or a bag's.")
]
Speed = Annotated[Path | None, Option(metavar="FILE", help="One camera's speeds: a CSV file or a GPX track.")]
Height = Annotated[float | None, Option(metavar="M", callback=positive, help="One camera's height above flat ground.")]
Fov = Annotated[
    float | None, Option(metavar="DEGREES", callback=positive, help="One camera's horizontal field of view.")
]
Fps = Annotated[float | None, Option(callback=positive, help="One camera's frames a second, if unstated or wrong.")]

ModelName = Annotated[str, Argument(help="A run folder, model file, ONNX file or hf://owner/name.")]
Rectified = Annotated[bool, Option("--rectified", help="The raw camera's frames have been rectified.")]
PostProcess = Annotated[
    bool | None, Option("--pp/--no-pp", help="Flip post-processing. On by default only for the paper preset.")
]
AllowUnfamiliar = Annotated[
    bool, Option("--allow-unfamiliar", help="Give depth even for frames unlike the training footage.")
]
Device = Annotated[str | None, Option(help="cuda, cuda:N, mps or cpu. The best present by default.")]
Precision = Annotated[Precisions, Option(help="auto takes bfloat16 where the hardware has it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]


def layout_of(choice: Layouts | None) -> Any:
    return choice and choice.value


def size_of(text: str, option: str = "--size") -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.strip().isdecimal() and height.strip().isdecimal()):
        raise typer.BadParameter(f"'{text}' is not two numbers joined by an x", param_hint=option)
    if min(int(width), int(height)) < 1:
        raise typer.BadParameter("both numbers must be positive", param_hint=option)
    return int(width), int(height)
