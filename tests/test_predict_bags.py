from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from helpers import RIG, RawRig, read_video
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

import fusedepth
from fusedepth import Camera, Lens, UserError
from fusedepth.exporting.samples import sample_frames
from fusedepth.media.images import decode_image, images_in
from fusedepth.model.camera_info import choice_for_topic
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.estimate import Estimate
from fusedepth.model.routes import CameraChoice
from fusedepth.prediction.messages import INFO, POINTS, Messages

LONGER = replace(RIG.left, fx=230.0, fy=230.0)


@pytest.fixture(scope="module")
def model(trained):
    return fusedepth.load(trained, precision="float32")


@pytest.fixture(scope="module")
def frames(scenes):
    first, second = map(decode_image, images_in(scenes / "test/images")[:2])
    return [first, np.zeros_like(first), second]


def info_fields(camera, **changes):
    return {
        "width": camera.width,
        "height": camera.height,
        "distortion_model": "plumb_bob",
        "d": np.zeros(5),
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": (camera.matrix @ np.eye(3, 4)).ravel(),
        "binning_x": 0,
        "binning_y": 0,
        "roi": SimpleNamespace(x_offset=0, y_offset=0, height=0, width=0, do_rectify=False),
    } | changes


def write_bag(path, frames, camera=None, plugin="MCAP", topics=("/left/image_raw", "/right/image_raw")):
    """Its one camera_info comes after the first frame. A frame that is None is cut short."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    storage = rosbag2.StoragePlugin[plugin]
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage) as bag:

        def write(topic, kind, messages):
            connection = bag.add_connection(topic, kind, typestore=store)
            for second, fields in messages:
                header = SimpleNamespace(seq=0, stamp=SimpleNamespace(sec=100 + second, nanosec=5), frame_id="optical")
                fields = {key.upper() if is_ros1 and len(key) == 1 else key: fields[key] for key in fields}
                bag.write(connection, (200 + second) * 10**9, serialize(SimpleNamespace(header=header, **fields), kind))

        shape = {"height": 96, "width": 320, "step": 960, "encoding": "rgb8", "is_bigendian": 0}
        images = [shape | {"data": np.zeros(9, np.uint8) if one is None else one.ravel()} for one in frames]
        for topic in topics:
            write(topic, "sensor_msgs/msg/Image", enumerate(images))
        if camera:
            write("/left/camera_info", "sensor_msgs/msg/CameraInfo", [(1, info_fields(camera))])
    return path


def read_bag(path):
    found = {}
    with AnyReader([path]) as reader:
        for connection, logged_ns, content in reader.messages():
            found.setdefault(connection.topic, []).append((logged_ns, reader.deserialize(content, connection.msgtype)))
    return found


@pytest.mark.parametrize(
    ("name", "plugin", "given", "written"),
    [
        ("drive.bag", "MCAP", "drive.bag", "drive.depth.bag"),
        ("v1.2", "SQLITE3", "v1.2", "v1.2.depth/v1.2.depth.db3"),
        ("drive", "MCAP", "drive", "drive.depth/drive.depth.mcap"),
        ("drive", "MCAP", "drive/drive.mcap", "drive.depth.mcap"),
    ],
)
def test_a_bag_gives_a_bag_of_its_kind(cli, trained, model, frames, tmp_path, name, plugin, given, written):
    write_bag(tmp_path / name, frames, LONGER, plugin)
    for _ in range(2):  # the second replaces the first
        said = cli("predict", trained, given, "--out", "depth", "--precision", "float32", "--max-depth", 20).ok().err
    assert "/left/image_raw" in said and "1 of 3 frames are unlike" in said
    out = tmp_path / "depth" / written.split("/")[0]
    assert (tmp_path / "depth" / written).is_file() and list(out.parent.glob("[!.]*")) == [out]

    found, seen = read_bag(out), model.estimate(frames[0], camera=LONGER)
    assert [message.data for _, message in found.pop("/depth/familiar")] == [True, False, True]
    assert len(found) == 4
    for messages in found.values():
        stamps = [(at, one.header.stamp.sec, one.header.stamp.nanosec, one.header.frame_id) for at, one in messages]
        assert stamps == [((200 + second) * 10**9, 100 + second, 5, "optical") for second in range(3)]
    for topic, expected in (("/depth/image", seen.depth_m), ("/depth/uncertainty", seen.uncertainty)):
        (_, first), (_, blank), _ = found[topic]
        assert (first.encoding, first.step) == ("32FC1", 1280) and np.isnan(blank.data.view("<f4")).all()
        assert np.allclose(first.data.view("<f4").reshape(96, 320), expected, 1e-4, equal_nan=True)
    info = vars(found["/depth/camera_info"][0][1])
    assert np.array_equal(info.get("k", info.get("K")), LONGER.matrix.ravel())
    (_, cloud), (_, empty), _ = found["/depth/points"]
    assert 0 < cloud.data.view("<f4").reshape(cloud.width, 5)[:, 2].max() <= 20 and empty.width == 0


def test_a_bag_streams_with_its_stamps_and_the_users_camera_wins(model, frames, tmp_path):
    path = write_bag(tmp_path / "drive.bag", frames, LONGER)
    seen = list(model.stream(path))
    assert [(round(one.time_s), one.camera) for one in seen] == [(100, LONGER), (101, LONGER), (102, LONGER)]
    assert next(model.stream(path, camera=RIG.left)).camera == RIG.left
    assert next(model.stream(path, topic="right/image_raw")).camera == RIG.left


def test_a_bag_gives_other_formats_and_keeps_what_it_can(cli, trained, frames, tmp_path):
    write_bag(tmp_path / "drive.bag", [frames[0], None, frames[2]], topics=("/front/image", "/back/image"))
    command = "predict", trained, ".", "--out", "depth", "--format", "npy", "--format", "color"
    cli(*command).refused("--topic", "/back/image, /front/image")
    cli(*command, "--topic", "/front/image").refused("frame 1", "The other 2 frames were written")
    assert len(read_video(tmp_path / "depth/drive.color.mp4")) == len(list(tmp_path.glob("depth/*.frames/*"))) == 2
    assert (tmp_path / "depth/drive.times.csv").read_text().split()[1:] == ["0,100.000000,1", "1,102.000000,1"]
    (tmp_path / "depth/drive.depth.bag").write_text("mine")
    cli("predict", trained, "drive.bag", "--out", "depth", "--topic", "/back/image").refused("not as predict wrote it")
    cli("predict", trained, "depth/drive.depth.bag", "--out", "more").refused("cannot be read as a bag")


def test_camera_info_is_read_as_ros_defines_it():
    raw, rectified = Camera(640, 480, 500, 500, 319.5, 239.5), Camera(640, 480, 400, 400, 300, 250)
    lens = Lens(raw, (-0.2, 0.05))

    def lens_for(topic, given=CameraChoice(), **changes):  # noqa: B008
        fields = info_fields(raw, d=np.array([-0.2, 0.05, 0, 0, 0]), p=info_fields(rectified)["p"]) | changes
        return choice_for_topic(given, topic, SimpleNamespace(**fields), (lens,)).lens

    assert lens_for("/director/image_raw") == lens_for("/a/image_corrected") == lens
    assert lens_for("/a/image_rect_color/compressed") == lens_for("/a/rect/image") == Lens(rectified)
    assert lens_for("/a/image", CameraChoice(rectified=True)) == Lens(rectified)
    assert lens_for("/a/image", distortion_model="equidistant").fisheye
    roi = SimpleNamespace(x_offset=40, y_offset=20, width=400, height=300, do_rectify=True)
    assert lens_for("/a/image", roi=roi, binning_x=2, binning_y=2).camera == Camera(200, 150, 250, 250, 139.5, 109.5)
    assert lens_for("/a/image", k=np.zeros(9)) is None
    for topic, changes, words in (
        ("/a/image_rect", {"k": np.zeros(9)}, "seems to be rectified"),
        ("/a/image_rect", {"roi": roi}, "region of interest"),
        ("/a/image", {"distortion_model": "double_sphere"}, "not supported"),
        ("/a/image", {"k": np.full(9, np.nan)}, "not a number"),
    ):
        with pytest.raises(UserError, match=words):
            lens_for(topic, **changes)


def test_a_calibration_is_read_for_the_topic_as_training_reads_it(model, frames, tmp_path):
    fields = info_fields(LONGER, d=np.array([-0.2, 0, 0, 0, 0.01]), p=info_fields(RIG.left)["p"], roi=0)
    (tmp_path / "left.yaml").write_text(yaml.safe_dump({key: np.array(fields[key]).tolist() for key in fields}))
    for name, fx, k1 in (("image_raw", LONGER.fx, -0.2), ("image_rect", RIG.left.fx, 0)):
        bag = write_bag(tmp_path / f"{name}.bag", frames[:1], topics=[f"/left/{name}"])
        (written,) = fusedepth.predict(model, bag, out=tmp_path / "depth", calibration=tmp_path / "left.yaml").files
        ((_, info),) = read_bag(written)["/depth/camera_info"]
        assert (info.K[0], info.D[0]) == (fx, k1)

    raw = RawRig()
    (tmp_path / "rig.toml").write_text(raw.text())
    for topic, side in (("/cam1/left/image_raw", 0), ("/right/image_raw/compressed", 1)):
        choice = CameraOptions([tmp_path / "rig.toml"]).for_model((), topic)
        assert choice(raw.lenses[side].camera.size).lens.camera == raw.lenses[side].camera
    assert raw.lenses[0].camera != raw.lenses[1].camera


def test_a_focal_length_does_not_bring_the_training_cameras_distortion_to_a_rectified_topic():
    given, known = CameraChoice(focal_px=RIG.left.fx), (Lens(RIG.left, (-0.2,)),)
    assert choice_for_topic(given, "/a/image_rect", None, known).rectified
    assert not choice_for_topic(given, "/a/image_raw", None, known).rectified


def test_a_large_frames_cloud_is_thinned_and_has_no_streaks():
    camera = Camera.centred((1280, 720), 640.0)
    depth_m = np.where(np.arange(1280) < 641, 2, 8).astype(np.float32) * np.ones((720, 1), np.float32)
    seen = Estimate(np.full((720, 1280, 3), (200, 100, 50), np.uint8), Lens(camera), True, depth_m)
    messages = Messages(lambda _, **fields: SimpleNamespace(**fields), 80)
    cloud = messages.on(POINTS, seen, None)
    points = cloud.data.view([("xyz", "<f4", 3), ("rgb", "<u4")])
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb"] and 220_000 < cloud.width <= 640 * 360
    assert set(points["xyz"][:, 2]) == {2, 8} and set(points["rgb"] & 0xFFFFFF) == {0xC86432}
    assert points["xyz"][[0, -1], 0] == pytest.approx([-2, 8], rel=0.01)
    fisheye = messages.on(INFO, replace(seen, lens=Lens(camera, (0.1,), True)), None)
    assert (fisheye.distortion_model, fisheye.d.tolist()) == ("equidistant", [0.1, 0, 0, 0])


@pytest.mark.parametrize("name", ["drive", "drive.bag"])
def test_int8_takes_its_frames_from_a_bags_left_camera(model, frames, name, tmp_path):
    write_bag(tmp_path / name, frames)
    for source in (tmp_path / name, tmp_path):
        assert np.array_equal(list(sample_frames([source], model.info.cameras[0], (320, 96))), frames)
