import json
from pathlib import Path
from typing import Annotated

from typer import Option

from fusedepth.cli import options


def check(
    data: options.Data,
    right: options.Right = None,
    listed: options.List = None,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    baseline: options.Baseline = None,
    layout: options.Layout = None,
    topics: options.Topics = None,
    topic: options.Topic = None,
    mask: options.Mask = None,
    time_offset: options.TimeOffset = None,
    swap: options.Swap = False,
    resized: options.Resized = False,
    fisheye: options.Fisheye = None,
    one_camera: options.OneCamera = False,
    poses: options.Poses = None,
    speed: options.Speed = None,
    height: options.Height = None,
    fov: options.Fov = None,
    fps: options.Fps = None,
    picture: Annotated[Path, Option(help="Where to save the picture.")] = Path("fusedepth-check.png"),
    as_json: options.Json = False,
) -> None:
    """Show the rig as understood, and find faults before training does."""
    from fusedepth.api.check import check
    from fusedepth.progress import say

    rig = check(
        data,
        right=right,
        list=listed,
        calibration=calibration,
        focal=focal,
        baseline=baseline,
        layout=options.layout_of(layout),
        topics=topics,
        topic=topic,
        mask=mask,
        time_offset=time_offset,
        swap=swap,
        resized=resized,
        fisheye=fisheye,
        one_camera=one_camera,
        poses=poses,
        speed=speed,
        height=height,
        fov=fov,
        fps=fps,
        picture=picture,
    )
    (say if as_json else print)(str(rig))
    if as_json:
        print(json.dumps(rig.as_dict()))
