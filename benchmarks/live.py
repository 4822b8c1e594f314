"""A stream's delay and memory through Python, the command and the node, on small and large frames.

The delay runs from a frame's arrival to its depth: returned, written as npy, or heard by a subscriber. The node's
starts when the frame is published, and "dds" is the same for a node that computes nothing. Those two need rclpy, and
--rtsp needs mediamtx. Needs no PyTorch for an ONNX model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

import fusedepth
from fusedepth.media.images import decode_image, encode_image
from fusedepth.model.routes import CameraChoice

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import LOGIN, free_port, http_camera, rtsp_camera

WARM_UP_S = 4  # the first frame waits for the runtime
SILENCE_S = 12
IDLE_NODE = """
import sys, rclpy
from sensor_msgs.msg import Image
rclpy.init(args=[])
node, depth = rclpy.create_node("idle"), Image()
depth.data.frombytes(bytes(4 * int(sys.argv[1])))
output = node.create_publisher(Image, "/depth/image", 1)
qos = rclpy.qos.qos_profile_sensor_data if sys.argv[2] == "True" else 1
def answer(image):
    depth.header = image.header
    output.publish(depth)
node.create_subscription(Image, "/image", answer, qos)
rclpy.spin(node)
"""


def megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]) / 1000


def network_ms(model, frame):
    """At the camera's pace, since a network that has been idle is slower than one in a loop."""
    given, times_s = model.prepare(frame, CameraChoice(resized=True)), []
    for _ in range(30):
        time.sleep(max(0, 1 / arguments.rate - (times_s or [0])[-1]))
        started_s = time.perf_counter()
        model.run([given])
        times_s.append(time.perf_counter() - started_s)
    return 1000 * np.median(times_s[5:])


def through_python(url, frame):
    """Each of these yields a frame's time of arrival, its delay and the process's memory."""
    with model.stream(url, resized=True) as stream:
        for seen in stream:
            yield seen.time_s, time.time() - seen.time_s, megabytes(os.getpid())


def through_command(url, frame):
    with tempfile.TemporaryDirectory() as out:
        command = "predict", arguments.model, url, "--out", out, "--format", "npy", "--resized"
        with subprocess.Popen([sys.executable, "-m", "fusedepth", *command], stderr=subprocess.DEVNULL) as process:
            try:
                done = 0
                while process.poll() is None:
                    time.sleep(0.25)
                    for times in Path(out).glob("*.times.csv"):
                        for line in times.read_text().split("\n")[1 + done : -1]:
                            path = next(Path(out).glob(f"*.frames/{done:06d}.npy"))
                            time_s, done = float(line.split(",")[1]), done + 1
                            yield time_s, path.stat().st_mtime - time_s, megabytes(process.pid)
                            path.unlink()
            finally:
                process.terminate()


def through_node(url, frame):
    return through_ros(frame, arguments.model, "--focal", model.info.lenses[0].resized(frame.shape[1::-1]).fx)


def through_dds(url, frame):
    return through_ros(frame, frame[..., 0].size, arguments.best_effort, program=("-c", IDLE_NODE))


def through_ros(frame, *options, **how):
    import rclpy
    from ros_peer import image_message, node_and_peer
    from sensor_msgs.msg import Image

    with node_and_peer(*options, **how) as peer:
        message, heard = image_message(frame, 0), []
        qos = rclpy.qos.qos_profile_sensor_data if arguments.best_effort else rclpy.qos.QoSProfile(depth=1)
        publisher = peer.publisher("/image", Image, qos)

        def publish():
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
            publisher.publish(message)

        peer.node.create_timer(1 / arguments.rate, publish)
        peer.node.create_subscription(Image, "/depth/image", lambda one: heard.append(one.header.stamp), qos)
        last_s = time.time()
        while time.time() < last_s + SILENCE_S:
            rclpy.spin_once(peer.node, timeout_sec=0.1)
            while heard:
                last_s = time_s = heard[0].sec + heard.pop(0).nanosec / 1e9
                yield time_s, time.time() - time_s, megabytes(peer.process.pid)


def measure(way, frame):
    with tempfile.TemporaryDirectory() as folder:
        if arguments.rtsp and way in (through_python, through_command):
            scheme, serve = "rtsp", partial(rtsp_camera, lambda _: frame, Path(folder), free_port())
        else:
            jpeg = encode_image(frame, ".jpg")
            scheme, serve = "http", partial(http_camera, lambda _: jpeg)
        with serve(rate_hz=arguments.rate) as host:
            samples, results = [], way(f"{scheme}://{LOGIN}@{host}/front", frame)
            for sample in results:
                samples.append(sample)
                if len(samples) > 9 and samples[-3][0] > samples[0][0] + WARM_UP_S + arguments.seconds:
                    break
            else:
                return f"fell silent after {len(samples)} frames"
            results.close()
    times_s, delays_s, memory = np.array([one for one in samples if one[0] > samples[0][0] + WARM_UP_S]).T
    first, _, last = np.array_split(np.column_stack([1000 * delays_s, memory]), 3)
    (early_ms, early_mb), (late_ms, late_mb) = np.median(first, axis=0), np.median(last, axis=0)
    alone_ms, delay_ms = network_ms(model, frame), 1000 * np.median(delays_s)
    return (
        f"{(len(times_s) - 1) / np.ptp(times_s):.1f} | {alone_ms:.1f} | {delay_ms:.1f} | {delay_ms / alone_ms:.2f} | "
        f"{1000 * np.quantile(delays_s, 0.95):.1f} | {early_ms:.1f}, {late_ms:.1f} | {early_mb:.0f}, {late_mb:.0f}"
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("frame", type=Path, help="an image from the model's camera")
parser.add_argument("--seconds", type=float, default=10, help="for each row; 600 shows whether they stay flat")
parser.add_argument("--rate", type=int, default=10, help="the camera's frames a second")
parser.add_argument("--widths", type=int, nargs="+", default=[640, 1920])
parser.add_argument("--ways", nargs="+", default=["python", "command", *["node", "dds"] * bool(find_spec("rclpy"))])
parser.add_argument("--rtsp", action="store_true", help="H.264 over RTSP, instead of Motion JPEG over HTTP")
parser.add_argument("--best-effort", action="store_true", help="the node's camera and subscriber use sensor-data QoS")
arguments = parser.parse_args()
model, image = fusedepth.load(arguments.model), decode_image(arguments.frame)

print(
    "| Through | Frames | A second | Network, ms | Delay, ms | Ratio | 95% within | Early, late ms | Early, late MB |"
)
print("|---" * 9 + "|")
for width in arguments.widths:
    size = width, 2 * round(width * image.shape[0] / image.shape[1] / 2)
    for name in arguments.ways:
        row = measure(globals()[f"through_{name}"], cv2.resize(image, size))
        print(f"| {name} | {size[0]}x{size[1]} | {row} |", flush=True)
