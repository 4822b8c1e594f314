"""The node in a process of its own, and a camera and listener to go with it. For tests and benchmarks."""

import array
import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

CLAIM = socket.socket()


def own_domain():
    """Held by a port, so that two runs at once do not hear each other."""
    for domain in range(60, 100):
        with suppress(OSError):
            CLAIM.bind(("127.0.0.1", 29_000 + domain))
            return str(domain)


for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
    os.environ.pop(name, None)
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": own_domain()}


def image_message(frame, sec, nanosec=7):
    """Bytes are taken for a PNG."""
    if isinstance(frame, bytes):
        message = CompressedImage(format="png", data=array.array("B", frame))
    else:
        height, width = frame.shape[:2]
        data = array.array("B", frame.tobytes())
        message = Image(height=height, width=width, step=3 * width, encoding="rgb8", data=data)
    message.header.stamp.sec, message.header.stamp.nanosec, message.header.frame_id = sec, nanosec, "optical"
    return message


def info_message(raw, rectified=None, distortion=()):
    projection = [value for row in (rectified or raw).matrix.tolist() for value in (*row, 0.0)]
    size = {"width": raw.width, "height": raw.height}
    return CameraInfo(**size, distortion_model="plumb_bob", d=distortion, k=raw.matrix.ravel(), p=projection)


class Peer:
    def __init__(self, node, process):
        self.node, self.process, self.heard, self._publishers = node, process, defaultdict(list), {}

    def listen(self, topic, kind):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos_profile_sensor_data)

    def publisher(self, topic, kind, qos=qos_profile_sensor_data):
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, qos)
        return self._publishers[topic]

    def send(self, topic, message):
        self.publisher(topic, type(message)).publish(message)

    def spin(self, seconds):
        end_s = time.monotonic() + seconds
        while (left_s := end_s - time.monotonic()) > 0:
            rclpy.spin_once(self.node, timeout_sec=left_s)

    def repeat(self, messages, until):
        """Nothing is delivered before discovery, or for certain after it."""
        for _ in range(600):
            if until():
                return
            assert self.process.poll() is None, self.process.communicate()[1]
            for topic, message in messages.items():
                self.send(topic, message)
            self.spin(0.1)
        raise TimeoutError(self.stop())

    def stop(self):
        """The node's log."""
        self.process.terminate()
        return self.process.communicate(timeout=30)[1]


@contextmanager
def node_and_peer(*arguments, program=("-m", "fusedepth", "ros")):
    rclpy.init(args=[])
    command = [sys.executable, *program, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        node = rclpy.create_node("peer")
        try:
            yield Peer(node, process)
        finally:
            process.kill()
            node.destroy_node()
            rclpy.shutdown()
