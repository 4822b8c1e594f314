"""The small install beside ROS, with no PyTorch and so no conftest. `.ci/check-robot` runs these."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

pytest.importorskip("rclpy")
if not (GRAPH := os.environ.get("FUSEDEPTH_TEST_GRAPH")):
    pytest.skip("FUSEDEPTH_TEST_GRAPH is not set", allow_module_level=True)

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos import qos_profile_sensor_data as sensors
from rclpy.serialization import deserialize_message, serialize_message
from ros_peer import image_message, info_message, node_and_peer
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from servers import LOGIN, http_camera
from std_msgs.msg import Bool

import fusedepth
from fusedepth.demo.render import render
from fusedepth.demo.scenes import STREET_RIG, street
from fusedepth.media.images import encode_image, write_image
from fusedepth.ros.node import DepthNode
from fusedepth.ros.settings import Settings

CAMERA = STREET_RIG.left
RECALIBRATED = replace(CAMERA, fx=195.0, fy=195.0)
FRAME = render(street(np.random.default_rng(1000)), CAMERA)[0]
OUTPUTS = {"familiar": Bool, "camera_info": CameraInfo, "image": Image, "uncertainty": Image, "points": PointCloud2}


@pytest.fixture(scope="module")
def model():
    return fusedepth.load(GRAPH)


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "fusedepth", *map(str, arguments)], capture_output=True, text=True)


def shows(message, expected):
    values = np.frombuffer(message.data, "<f4").reshape(message.height, message.width)
    return message.encoding == "32FC1" and np.allclose(values, expected, 0.02, equal_nan=True)


def test_predict_and_stream_need_only_the_small_install(model, tmp_path):
    write_image(tmp_path / "a.png", FRAME)
    assert command("predict", GRAPH, tmp_path / "a.png", "--out", tmp_path, "--format", "npy").returncode == 0
    assert np.allclose(np.load(tmp_path / "a.npy"), model.predict(FRAME), 0.02)
    with http_camera(lambda _: FRAME) as host:
        assert all(seen.is_familiar for seen in islice(model.stream(f"http://{LOGIN}@{host}/"), 3))
        assert command("predict", GRAPH, f"http://{LOGIN}@{host}/", "--out", tmp_path, "--seconds", 0.2).returncode == 0
    assert len(list(tmp_path.glob("*.color.mp4"))) == 1 and "torch" not in sys.modules
    with pytest.raises(fusedepth.UserError, match="no such camera"):
        next(model.stream("camera:917"))


def test_ros_itself_reads_the_messages_in_a_written_bag(model, tmp_path):
    with rosbag2.Writer(tmp_path / "drive", version=8) as bag:
        topic = bag.add_connection("/image", "sensor_msgs/msg/Image", typestore=get_typestore(Stores.LATEST))
        bag.write(topic, 5, serialize_message(image_message(FRAME, 3)))
    fusedepth.predict(model, tmp_path / "drive", out=tmp_path)
    with rosbag2.Reader(tmp_path / "drive.depth") as bag:
        contents = {topic.topic.removeprefix("/depth/"): bytes(content) for topic, _, content in bag.messages()}
    found = {name: deserialize_message(contents[name], kind) for name, kind in OUTPUTS.items()}
    assert shows(found["image"], model.predict(FRAME)) and found["points"].width > 1000 and found["familiar"].data


def test_the_node_gives_each_topic_and_goes_on_past_bad_frames(model):
    with node_and_peer(GRAPH, "--ros-args", "-r", "image:=/cam/image_raw", "-r", "__ns:=/front") as peer:
        for name, kind in OUTPUTS.items():
            peer.listen(f"/front/depth/{name}", kind)
        heard = {name: peer.heard[f"/front/depth/{name}"] for name in OUTPUTS}

        def answer(frame, second):
            def latest():
                return [heard[name][-1] for name in list(OUTPUTS)[1:] if heard[name]]

            sent = {"/cam/camera_info": info_message(RECALIBRATED), "/cam/image_raw": image_message(frame, second)}
            peer.repeat(sent, lambda: [one.header for one in latest()] == [sent["/cam/image_raw"].header] * 4)
            return latest()

        seen = model.estimate(FRAME, camera=RECALIBRATED)
        info, depth, uncertainty, cloud = answer(FRAME, 1)
        assert shows(depth, seen.depth_m) and shows(uncertainty, seen.uncertainty) and heard["familiar"][-1].data
        assert all(one.k[0] == one.p[0] == 195 for one in heard["camera_info"]) and info.width == 320
        assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb", "uncertainty"] and cloud.width > 1000

        peer.repeat({"/cam/image_raw": image_message(FRAME[:50], 2)}, lambda: not heard["familiar"][-1].data)
        _, depth, _, cloud = answer(np.zeros_like(FRAME), 3)
        assert shows(depth, np.nan) and cloud.width == 0 and not heard["familiar"][-1].data
        assert 2 not in {one.header.stamp.sec for one in heard["image"]}
        log = peer.stop()
    assert peer.process.returncode == 0 and "Traceback" not in log
    assert "The image is 320x50" in log and "unlike the training footage" in log


def test_a_busy_node_takes_only_a_reliable_cameras_newest_frame(model):
    rclpy.init(args=[])
    node, seconds = DepthNode(model, Settings(focal=190)), []
    try:
        camera = node.create_publisher(Image, "image", 10)
        node.create_subscription(Image, "depth/image", lambda one: seconds.append(one.header.stamp.sec), sensors)
        while (
            node.get_subscriptions_info_by_topic("/image")[0].qos_profile.reliability != camera.qos_profile.reliability
        ):
            rclpy.spin_once(node, timeout_sec=0.05)
        while not seconds:
            for second in range(4):
                camera.publish(image_message(FRAME, second))
            time.sleep(0.3)
            for _ in range(8):
                rclpy.spin_once(node, timeout_sec=0.05)
    finally:
        node.destroy_node()
        rclpy.shutdown()
    assert seconds == [3]


def test_with_no_subscriber_the_node_runs_only_its_first_frame(model, monkeypatch):
    rclpy.init(args=[])
    node, runs, run = DepthNode(model, Settings(focal=190)), [], model.run
    monkeypatch.setattr(model, "run", lambda inputs: runs.append(inputs) or run(inputs))
    try:
        for second in range(3):
            node._on_image(image_message(FRAME, second))
    finally:
        node.destroy_node()
        rclpy.shutdown()
    assert len(runs) == 1


def test_a_compressed_rectified_topic_takes_p_from_a_latched_camera_info(model):
    topic, latched = "/cam/image_rect/compressed", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    options = "-r", "image:=/cam/image_rect", "-r", "camera_info:=/info", "-p", "image_transport:=compressed"
    with node_and_peer(GRAPH, "--ros-args", *options) as peer:
        raw = replace(CAMERA, fx=300.0)
        peer.publisher("/info", CameraInfo, latched).publish(info_message(raw, RECALIBRATED, [-0.3, 0, 0, 0, 0]))
        peer.listen("/depth/camera_info", CameraInfo)
        peer.repeat({topic: image_message(encode_image(FRAME, ".png"), 1)}, lambda: peer.heard["/depth/camera_info"])
    info = peer.heard["/depth/camera_info"][0]
    assert info.k[0] == 195 and not any(info.d)


def test_without_a_camera_info_the_size_decides_until_one_comes():
    with node_and_peer(GRAPH) as peer:
        peer.listen("/depth/camera_info", CameraInfo)
        heard, sent = peer.heard["/depth/camera_info"], {"/image": image_message(FRAME, 1)}
        peer.repeat(sent, lambda: heard)
        peer.repeat(sent | {"/camera_info": info_message(RECALIBRATED)}, lambda: heard[-1].k[0] == 195)
        assert heard[0].k[0] == 190 and "Nothing publishes /camera_info" in peer.stop()


def test_a_silent_camera_info_withholds_depth_unless_the_camera_is_given():
    for parameters, gives_depth in (((), False), (("--ros-args", "-p", "focal:=195"), True)):
        with node_and_peer(GRAPH, *parameters) as peer:
            peer.publisher("/camera_info", CameraInfo)
            peer.listen("/depth/familiar", Bool)
            heard = peer.heard["/depth/familiar"]
            peer.repeat({"/image": image_message(FRAME, 1)}, lambda: len(heard) > (0 if gives_depth else 40))  # noqa: B023
            assert {one.data for one in heard} == {gives_depth} and ("is silent" in peer.stop()) != gives_depth


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--foal", "3"], "--ros-args"),
        (["--ros-args", "-r", "image"], "ROS could not start"),
        (["--ros-args", "-p", "max_depth:=-1"], "max_depth"),
    ],
)
def test_mistaken_arguments_get_a_message(arguments, words):
    outcome = command("ros", GRAPH, *arguments)
    assert outcome.returncode and words in outcome.stderr and "Traceback" not in outcome.stderr
