import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from fusedepth.cli import options

Presets = StrEnum("Presets", ["best", "accurate", "fast", "paper"])


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder. The same command resumes it.")],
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
    validation: Annotated[Path | None, Option(metavar="DATA", help="Footage to judge by, not held-out frames.")] = None,
    preset: Annotated[Presets, Option(help="The recipe.")] = Presets.accurate,
    config: Annotated[Path | None, Option(help="A TOML file of settings to lay over the preset.")] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="The network's input size.")] = None,
    steps: Annotated[int | None, Option(help="The run's length. By default it follows the footage's.")] = None,
    epochs: Annotated[float | None, Option(help="The length in passes over the footage.")] = None,
    minutes: Annotated[float | None, Option(help="The length in time, for the whole command.")] = None,
    batch_size: Annotated[int | None, Option(help="Pairs a step on each device.")] = None,
    encoder: Annotated[str | None, Option(help="A timm model's name.")] = None,
    encoder_weights: Annotated[str | None, Option(metavar="FILE", help="Its weights, as safetensors.")] = None,
    pretrained: Annotated[bool | None, Option(help="Start from a pretrained encoder.")] = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    teacher: Annotated[str | None, Option(metavar="MODEL", help="Learn from this larger model too.")] = None,
    fusion: Annotated[bool | None, Option(help="Neighbour feature fusion.")] = None,
    coordconv: Annotated[bool | None, Option(help="Coordinate channels.")] = None,
    refinement: Annotated[bool | None, Option(help="Residual refinement.")] = None,
    post_process: options.PostProcess = None,
    cache_gb: Annotated[float | None, Option(help="The most disk that decoded footage may take.")] = None,
    seed: Annotated[int | None, Option(help="For the weights, the order and the augmentation.")] = None,
    device: options.Device = None,
    devices: Annotated[int, Option(min=1, help="How many of this machine's GPUs to train on.")] = 1,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in RUN.")] = False,
) -> None:
    """Train a model on stereo footage, or on one moving camera's."""
    from fusedepth.api.train import train

    try:
        train(
            data,
            out=out,
            size=options.size_of(size) if size else None,
            list=listed,
            layout=options.layout_of(layout),
            validation=validation,
            preset=preset.value,
            config=config,
            steps=steps,
            epochs=epochs,
            minutes=minutes,
            batch_size=batch_size,
            encoder=encoder,
            encoder_weights=encoder_weights,
            pretrained=pretrained,
            init=init,
            teacher=teacher,
            fusion=fusion,
            coordconv=coordconv,
            refinement=refinement,
            post_process=post_process,
            cache_gb=cache_gb,
            seed=seed,
            device=device,
            devices=devices,
            overwrite=overwrite,
            right=right,
            calibration=calibration,
            focal=focal,
            baseline=baseline,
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
        )
    except KeyboardInterrupt:
        print("Stopped. The same command goes on; once steps were taken, leave out --overwrite.", file=sys.stderr)
        raise typer.Exit(130) from None
