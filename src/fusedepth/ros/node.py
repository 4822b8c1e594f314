"""Images in, depth out."""

import time
from importlib import import_module
from typing import Any

import numpy as np
from pydantic import ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Bool

from fusedepth.api.options import paths_of
from fusedepth.errors import UserError, describe_invalid
from fusedepth.media.messages import rgb_from_message
from fusedepth.model.camera_info import choice_for_topic, info_topic, states_camera
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.estimate import Estimate
from fusedepth.model.model import Model
from fusedepth.prediction.messages import FAMILIAR, Messages, topics_for
from fusedepth.ros.settings import Settings

INFO_WAIT_S = 3.0  # from the first image; discovery may find its camera_info later
REMIND_S = 10.0
# Sensor data, but with room for one message: frames that come while the network runs replace each other.
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
NEWEST_RELIABLE = QoSProfile(depth=1)  # a publisher with this serves sensor-data subscribers too
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OVERRIDES = QoSOverridingOptions.with_default_policies()


class DepthNode(Node):
    def __init__(self, model: Model, settings: Settings | None = None, **node_options: Any) -> None:
        """`settings` are the defaults of its parameters."""
        model.require_metres()
        if model.switch:
            model.switch.go_live()
        super().__init__("fusedepth", **node_options)
        self._model, settings = model, self._declared(settings or Settings())
        calibration = paths_of(settings.calibration, "--calibration")
        cameras = CameraOptions(calibration, settings.focal, settings.rectified, settings.resized)
        self._allow = settings.allow_unfamiliar or model.allow_unfamiliar
        self._messages = Messages(_make, settings.max_depth)
        self._outputs = {
            topic: self.create_publisher(_type_of(kind), topic, NEWEST_RELIABLE, qos_overriding_options=OVERRIDES)
            for topic, kind in topics_for(model.info.has_uncertainty).items()
        }

        topic = self.resolve_topic_name("image")
        is_compressed = topic.endswith("/compressed") or settings.image_transport == "compressed"
        self._topic = topic.removesuffix("/compressed") + "/compressed" * is_compressed
        self._choice = cameras.for_model(model.info.lenses, self._topic)
        self._info_topic = self.resolve_topic_name("camera_info")
        if self._info_topic == self.resolve_topic_name("camera_info", only_expand=True):  # it was not remapped
            self._info_topic = info_topic(self._topic)
        self._info = self._latched = None
        self._first_s, self._has_heard, self._description = 0.0, False, ""
        self._kind = CompressedImage if is_compressed else Image
        self.create_subscription(CameraInfo, self._info_topic, self._on_info, NEWEST)
        self._images = self.create_subscription(self._kind, self._topic, self._on_image, NEWEST)
        self.create_timer(0.5, self._match_camera)
        self.create_timer(REMIND_S, self._notice_silence)
        self.get_logger().info(f"Listening to {self._topic} and {self._info_topic}.")

    def _declared(self, defaults: Settings) -> Settings:
        fixed = ParameterDescriptor(read_only=True, dynamic_typing=True)  # so that `focal:=700` needs no decimal point
        try:
            return Settings(**{name: self.declare_parameter(name, value, fixed).value for name, value in defaults})
        except ValidationError as error:
            raise UserError(f"The node's parameters: {describe_invalid(error)}.") from None

    def _match_camera(self) -> None:
        """A large image is sent in many pieces, and best effort loses it with any one: take what the camera offers."""
        offered = {one.qos_profile.reliability for one in self.get_publishers_info_by_topic(self._topic)}
        qos = NEWEST_RELIABLE if offered == {ReliabilityPolicy.RELIABLE} else NEWEST
        if offered and qos.reliability != self._images.qos_profile.reliability:
            self.destroy_subscription(self._images)
            self._images = self.create_subscription(self._kind, self._topic, self._on_image, qos)

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info

    def _on_image(self, image: Image | CompressedImage) -> None:
        self._first_s, self._has_heard = self._first_s or time.monotonic(), True
        wanted = [topic for topic, output in self._outputs.items() if output.get_subscription_count()]
        if not wanted and self._description:  # the first frame is always run, to show faults and warm the runtime up
            return
        try:
            seen = None if self._awaits_info() else self._estimate(image)
        except UserError as error:
            self.get_logger().error(f"No depth: {error}", throttle_duration_sec=REMIND_S)
            seen = None
        if seen is None:
            self._outputs[FAMILIAR].publish(Bool(data=False))
            return
        for topic in wanted:
            self._outputs[topic].publish(self._messages.on(topic, seen, image.header))

    def _awaits_info(self) -> bool:
        """While one may yet come, depth by the training camera's focal length could be wrong."""
        if self._info is not None or states_camera(self._choice):
            return False
        publishers = self.get_publishers_info_by_topic(self._info_topic)
        if not self._latched and any(one.qos_profile.durability == LATCHED.durability for one in publishers):
            self._latched = self.create_subscription(CameraInfo, self._info_topic, self._on_info, LATCHED)
        if time.monotonic() - self._first_s < INFO_WAIT_S:
            return True
        if publishers:
            raise UserError(f"{self._info_topic} has a publisher, but is silent. Give --calibration or --focal.")
        self.get_logger().warning(f"Nothing publishes {self._info_topic}; going by the frames' size.", once=True)
        return False

    def _estimate(self, image: Image | CompressedImage) -> Estimate:
        choice = choice_for_topic(self._choice, self._topic, self._info, self._model.info.lenses)
        given = self._model.prepare(rgb_from_message(image, self._topic), choice, self._allow)
        if given.route.description != self._description:
            self._description = given.route.description
            self.get_logger().info(f"{self._description}.")
        seen = self._model.estimate_alone(given)
        if not seen.is_familiar:
            outcome = "may be far out" if self._allow else "is NaN"
            self.get_logger().warning(
                f"The frame is unlike the training footage, so its depth {outcome}.", throttle_duration_sec=REMIND_S
            )
        return seen

    def _notice_silence(self) -> None:
        if not self._has_heard:
            is_published = self.count_publishers(self._topic) > 0
            hint = " Large images get lost unless their publisher is reliable." * is_published
            self.get_logger().warning(f"No image on {self._topic} for {REMIND_S:g} s.{hint}")
        self._has_heard = False


def _type_of(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def _make(kind: str, **fields: Any) -> Any:
    message = _type_of(kind)()
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and value.dtype == np.uint8:
            getattr(message, name).frombytes(value.data)  # assigning would check or copy it again
        else:
            setattr(message, name, value.tolist() if isinstance(value, np.ndarray) else value)
    return message
