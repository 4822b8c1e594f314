"""`fusedepth ros`."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from fusedepth.api.options import PathLike
from fusedepth.errors import UserError
from fusedepth.model.loading import load
from fusedepth.ros.settings import Settings


def run_node(
    model: PathLike, settings: Settings, ros_arguments: Sequence[str], device: str | None, precision: str
) -> None:
    """Until Ctrl-C."""
    if not find_spec("rclpy"):
        raise UserError("This needs ROS 2. Source its setup.bash first, and use the Python version that it came with.")
    import rclpy
    from rclpy.impl.implementation_singleton import rclpy_implementation as rcl
    from rclpy.signals import SignalHandlerOptions

    from fusedepth.ros.node import DepthNode

    try:
        # rclpy's own handlers would shut down beneath a frame that is being published.
        rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
    except (rcl.RCLError, rcl.RCLInvalidROSArgsError, rcl.UnknownROSArgsError) as error:
        raise UserError(f"ROS could not start: {error}") from None
    try:
        node = DepthNode(load(model, device=device, precision=precision), settings)
        with suppress(KeyboardInterrupt):
            while True:
                rclpy.spin_once(node, timeout_sec=0.2)  # Python sees a signal only between waits
        node.destroy_node()
    finally:
        rclpy.shutdown()
