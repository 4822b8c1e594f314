"""Estimates as ROS messages, for the node and for bags alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fusedepth.model.camera_info import ros_distortion
from fusedepth.model.estimate import Estimate
from fusedepth.model.point_cloud import on_surface, points_from_depth

FAMILIAR, INFO, IMAGE, UNCERTAINTY, POINTS = (
    f"depth/{name}" for name in ("familiar", "camera_info", "image", "uncertainty", "points")
)
TYPES = {  # in the order of publishing: what qualifies the depth comes first, and what is slow to make comes last
    FAMILIAR: "std_msgs/msg/Bool",
    INFO: "sensor_msgs/msg/CameraInfo",
    IMAGE: "sensor_msgs/msg/Image",
    UNCERTAINTY: "sensor_msgs/msg/Image",
    POINTS: "sensor_msgs/msg/PointCloud2",
}
MAX_POINTS = 640 * 480  # finer than any network's picture
FLOAT32 = 7  # as PointField numbers it


def topics_for(has_uncertainty: bool) -> dict[str, str]:
    return {topic: kind for topic, kind in TYPES.items() if has_uncertainty or topic != UNCERTAINTY}


@dataclass(frozen=True)
class Messages:
    make: Callable[..., Any]
    """Builds a message from its type's name and its fields, named as in ROS 2, with numbers in NumPy arrays."""
    max_depth_m: float

    def on(self, topic: str, seen: Estimate, header: Any) -> Any:
        if topic == FAMILIAR:
            return self.make(TYPES[topic], data=seen.is_familiar)
        if topic == INFO:
            fields = self._info(seen)
        elif topic == POINTS:
            fields = self._cloud(seen)
        else:
            values = seen.depth_m if topic == IMAGE else np.asarray(seen.uncertainty)
            fields = {"height": len(values), "width": values.shape[1], "step": 4 * values.shape[1]}
            fields |= {"encoding": "32FC1", "is_bigendian": 0, "data": _bytes(values)}
        return self.make(TYPES[topic], header=header, **fields)

    def _info(self, seen: Estimate) -> dict[str, Any]:
        """The depth lines up with the image as it came, so it has that image's distortion."""
        lens, (model, coefficients) = seen.lens, ros_distortion(seen.lens)
        whole = dict.fromkeys(("x_offset", "y_offset", "height", "width"), 0)
        return {
            "height": lens.height,
            "width": lens.width,
            "distortion_model": model,
            "d": coefficients,
            "k": lens.camera.matrix.ravel(),
            "r": np.eye(3).ravel(),
            "p": (lens.camera.matrix @ np.eye(3, 4)).ravel(),
            "binning_x": 0,
            "binning_y": 0,
            "roi": self.make("sensor_msgs/msg/RegionOfInterest", **whole, do_rectify=False),
        }

    def _cloud(self, seen: Estimate) -> dict[str, Any]:
        """Without the streaks at depth edges, which a costmap would take for obstacles. Unsure points stay."""
        step = math.ceil(math.sqrt(seen.depth_m.size / MAX_POINTS))
        lens = seen.lens.resized((max(2, seen.lens.width // step), max(2, seen.lens.height // step)))

        def shrunk(values: np.ndarray) -> np.ndarray:
            return cv2.resize(values, lens.camera.size) if step > 1 else values

        depth_m = shrunk(seen.depth_m)
        packed = cv2.cvtColor(shrunk(seen.image), cv2.COLOR_RGB2BGRA).view("<f4")  # as PCL and RViz expect colour
        more = {} if seen.uncertainty is None else {"uncertainty": shrunk(seen.uncertainty)}
        names = ["x", "y", "z", "rgb", *more]
        # As integers, since a colour's bits may spell a NaN, which a copy is free to alter.
        layers = [one.view("<i4") for one in (points_from_depth(depth_m, lens), packed, *more.values())]
        kept = (depth_m <= self.max_depth_m) & on_surface(depth_m, lens.fx)
        points = cv2.merge(layers).reshape(-1, len(names)).compress(kept.ravel(), axis=0)
        return {
            "height": 1,
            "width": len(points),
            "fields": [
                self.make("sensor_msgs/msg/PointField", name=name, offset=4 * at, datatype=FLOAT32, count=1)
                for at, name in enumerate(names)
            ],
            "is_bigendian": False,
            "point_step": 4 * len(names),
            "row_step": points.nbytes,
            "data": _bytes(points),
            "is_dense": True,
        }


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.ravel().view(np.uint8)
