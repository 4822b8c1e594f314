from typing import Annotated

from typer import BadParameter, Context, Option

from fusedepth.cli import options
from fusedepth.cli.signals import stopping_on_sigterm

PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


@stopping_on_sigterm()
def ros(
    context: Context,
    model: options.ModelName,
    calibration: options.Calibration = None,
    focal: options.Focal = None,
    rectified: options.Rectified = False,
    resized: options.Resized = False,
    allow_unfamiliar: options.AllowUnfamiliar = False,
    max_depth: Annotated[
        float, Option(metavar="M", callback=options.positive, help="The range cap of depth/points.")
    ] = 80.0,
    device: options.Device = None,
    precision: options.Precision = options.Precisions.auto,
) -> None:
    """A ROS 2 node: image and camera_info in, depth/image and more out. End with --ros-args to remap topics."""
    if context.args[:1] not in ([], ["--ros-args"]) or model.startswith("-"):
        raise BadParameter("give the model and the options that --help lists, and then ROS's own after --ros-args")
    from fusedepth.ros.running import run_node
    from fusedepth.ros.settings import Settings

    settings = Settings(
        calibration=[str(path) for path in calibration or ()] or None,
        focal=focal,
        rectified=rectified,
        resized=resized,
        allow_unfamiliar=allow_unfamiliar,
        max_depth=max_depth,
    )
    run_node(model, settings, context.args, device, precision.value)
