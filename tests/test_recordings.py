import json
import os
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from helpers import RIG, pairs_of, write_video
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import fusedepth
from fusedepth.calibration.rig_file import raw_rig_text
from fusedepth.demo.render import render
from fusedepth.demo.scenes import street
from fusedepth.errors import UserError
from fusedepth.geometry.view import Lens, resize
from fusedepth.inspection import inspect_source
from fusedepth.media.images import encode_image, write_image
from fusedepth.recordings import open_recordings
from fusedepth.recordings.lists import read_list
from fusedepth.recordings.pairing import pair_by_name, pair_by_time
from fusedepth.recordings.recording import attempt
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import VideoTrack
from fusedepth.recordings.videos import two_videos

NAMINGS = [
    ("image{}.png", "image{}.png"),
    ("left_{:02d}.JPG", "right_{:02d}.jpg"),
    ("{:04d}_L.png", "{:04d}_R.png"),
    ("cam0_{}.png", "cam1_{}.png"),
    ("1403715273_{:02d}0000000.png", "1403715273_{:02d}0400000.png"),
    ("{}_capture_device0.png", "{}_capture_device2.png"),
    ("A-{:03d}.png", "B-{:03d}.png"),
    ("14037152{:02d}000000000.png", "14037152{:02d}000400000.png"),
]


@pytest.fixture(scope="module")
def pairs(scenes):
    return pairs_of(scenes / "few")


@pytest.mark.parametrize("patterns", NAMINGS)
@pytest.mark.parametrize("seed", range(3))
def test_a_dropped_frame_never_shifts_the_others(patterns, seed):
    kept = [np.flatnonzero(row > 0.15).tolist() for row in np.random.default_rng(seed).random((2, 40))]
    matches = pair_by_name(*([Path(pattern.format(n)) for n in numbers] for pattern, numbers in zip(patterns, kept)))
    assert [(kept[0][i], kept[1][j]) for i, j in matches] == [(n, n) for n in kept[0] if n in kept[1]]


def test_frames_half_a_period_apart_do_not_pair():
    assert pair_by_time(np.arange(10.0), np.arange(10) + 0.5) == []


def test_folders_as_people_keep_them(tmp_path, pairs):
    root = tmp_path / "mes vidéos [1]"
    for number, pair in zip((1, 2, 10), pairs):
        for side, frame in zip(("Left", "Right"), pair):
            write_image(root / side / f"image{number}.JPG", frame)
            (root / side / ".DS_Store").touch()
            (root / side / f"._image{number}.JPG").touch()
    (recording,) = open_recordings(Source(data=root))
    assert [path.stem for path in recording.files] == ["image1", "image2", "image10"] * 2
    assert not recording.skipped


@pytest.mark.parametrize(
    "text",
    [
        "day/é 1/image_02/data/0000000007.jpg day/é 1/image_03/data/0000000007.jpg\n",
        "\ufeff\r\nday\\é 1\\image_02\\data\\0000000007.png\tday\\é 1\\image_03\\data\\0000000007.png \r\n\r\n",
        '"day/é 1/image_02/data/0000000007.png","day/é 1/image_03/data/0000000007.png"',
        "day/é 1 7 l",
        "day/é 1 0000000007 R\r\n",
    ],
)
def test_list_forms(tmp_path, text):
    files = tuple(tmp_path / f"day/é 1/image_0{camera}/data/0000000007.png" for camera in (2, 3))
    for file in files:
        write_image(file, np.zeros((2, 2), np.uint8))
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert read_list(tmp_path / "list.txt", tmp_path) == [files]


def test_a_bad_list_line_is_named(tmp_path):
    (tmp_path / "list.txt").write_text("a.png b.png\nwhat is this\n")
    with pytest.raises(UserError, match="line 2"):
        read_list(tmp_path / "list.txt", tmp_path)


def test_kitti_with_and_without_its_list(data):
    root = data / "kitti-630/train"
    found, listed = (open_recordings(Source(data=path)) for path in (root, root / "train_files.txt"))
    assert [one.files for one in found] == [one.files for one in listed]
    assert [len(one.pairs) for one in found] == [536, 3, 4, 76, 11]
    (drive,) = open_recordings(Source(data=root / "2011_09_26/2011_09_26_drive_0023_sync"))
    assert drive.calibration == found[0].calibration


def test_cityscapes_has_a_rig_for_each_city(cli, tmp_path, pairs):
    for city, baseline_m, pair in zip(("aachen", "bonn"), (0.21, 0.22), pairs):
        for kind, frame in zip(("leftImg8bit", "rightImg8bit"), pair):
            write_image(tmp_path / f"cs/{kind}/train/{city}/{city}_000000_000019_{kind}.png", frame)
        camera = tmp_path / f"cs/camera/train/{city}/{city}_000000_000019_camera.json"
        camera.parent.mkdir(parents=True)
        camera.write_text(
            json.dumps(
                {
                    "extrinsic": {"baseline": baseline_m},
                    "intrinsic": {"fx": 190, "fy": 190, "u0": 160, "v0": 48},
                }
            )
        )
    assert [one["baseline_m"] for one in cli("check", "cs", "--json").json()["recordings"]] == [0.21, 0.22]


@pytest.mark.parametrize(("join", "layout"), [(np.hstack, "side-by-side"), (np.vstack, "top-bottom")])
def test_joined_frames_are_recognised(tmp_path, pairs, join, layout):
    write_video(tmp_path / "clip.mp4", map(join, pairs))
    write_image(tmp_path / "stills/1.png", join(pairs[0]))
    for path in ("clip.mp4", "stills"):
        (recording,) = open_recordings(Source(data=tmp_path / path))
        assert recording.layout == layout
        assert np.abs(next(recording.read([0]))()[1].astype(int) - pairs[0][1]).mean() < 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [*product(("a.mp4", "a.mkv", "a.ts"), ("h264", "hevc", "mpeg4")), ("a.avi", "mpeg4"), ("a.mpg", "mpeg2video")],
)
def test_seeking_finds_the_exact_frames(tmp_path, name, codec):
    frames = (
        np.kron([[n >> bit & 1 for bit in range(10)]], np.full((16, 16), 255))[..., None].repeat(3, 2)
        for n in range(700)
    )
    write_video(tmp_path / name, (frame.astype(np.uint8) for frame in frames), codec=codec)
    track = VideoTrack(tmp_path / name)
    assert not track.damage
    assert track.seeking_pays(0, 699) != name.endswith(("avi", "mpg"))
    keys = track.key_frames[1:-1:3]
    for wanted in ([0, 3, 204, 205, 460, 699], *((keys + shift).tolist() for shift in (-2, -1, 0, 1))):
        assert [int((load()[8, 8::16, 0] > 127) @ 2 ** np.arange(10)) for load in track.read(wanted)] == wanted


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_video_that_was_cut_short_says_so(cli, trained, scenes, tmp_path, name):
    pairs = pairs_of(scenes / "few") * 10
    write_video(tmp_path / name, map(np.hstack, pairs), codec="mpeg4")
    write_video(tmp_path / f"left-{name}", (left for left, _ in pairs), codec="mpeg4")
    for path in tmp_path.glob(f"*{name}"):
        os.truncate(path, path.stat().st_size // 2)
    assert "cut short" in cli("check", name, "--focal", 190, "--baseline", 0.54).ok().out
    cli("predict", trained, f"left-{name}", "--out", "out", "--format", "npy").refused(f"left-{name}", "cut short")
    assert len(list(tmp_path.rglob("*.npy"))) == pytest.approx(30, abs=3)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path, name):
    with av.open(tmp_path / name, "w") as container:
        video, audio = container.add_stream("mpeg4", 10), container.add_stream("aac", 8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.float32), "fltp", "mono")
        sound.sample_rate, sound.pts = 8000, 0
        for stream, frame in ((video, av.VideoFrame(640, 480)), (audio, sound)):
            container.mux(stream.encode(frame) + stream.encode())
    assert not VideoTrack(tmp_path / name).damage


def test_an_avi_written_to_a_pipe_is_no_damage(tmp_path):
    with (tmp_path / "a.avi").open("wb") as file, av.open(SimpleNamespace(write=file.write), "w", "avi") as container:
        video = container.add_stream("mpeg4", 10)
        container.mux(video.encode(av.VideoFrame(640, 480)) + video.encode())
    assert not VideoTrack(tmp_path / "a.avi").damage


@pytest.mark.parametrize("late", [7, -4, 0])
def test_two_videos_are_brought_into_step(tmp_path, data, late):
    (drive,) = open_recordings(Source(data=data / "kitti-630/train/2011_09_26/2011_09_26_drive_0009_sync"))
    lefts, rights = zip(*([frame[:372:3, ::3] for frame in load()] for load in drive.read(range(35))))
    write_video(tmp_path / "l.mp4", lefts[max(0, -late) :])
    write_video(tmp_path / "r.mp4", rights[max(0, late) :])
    assert {left - right for left, right, _ in two_videos(tmp_path / "l.mp4", tmp_path / "r.mp4", None).pairs} == {late}
    assert two_videos(tmp_path / "l.mp4", tmp_path / "r.mp4", 0.2).pairs[0][:2] == (2, 0)


def write_bag(path, kind, pairs, encoding):
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST)
    types, serialize = store.types, store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if kind == "ros1" else rosbag2.Writer(path, version=8, storage_plugin=plugin) as bag:
        connections = {}

        def write(topic, name, second, **fields):
            stamp = types["builtin_interfaces/msg/Time"](100 + second, 0)
            header = types["std_msgs/msg/Header"](*[0] * (kind == "ros1"), stamp, "")
            message = types[f"sensor_msgs/msg/{name}"](header=header, **fields)
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(
                connections[topic],
                (100 + second) * 10**9 + len(topic),
                serialize(message, message.__msgtype__),
            )

        for side, name in enumerate(("left", "right")):
            projection = np.column_stack([RIG.left.matrix, [-190 * 0.54 * side, 0, 0]])
            matrices = {
                "d": np.zeros(5),
                "k": RIG.left.matrix.ravel(),
                "r": np.eye(3).ravel(),
                "p": projection.ravel(),
            }
            matrices = {key.upper() if kind == "ros1" else key: value for key, value in matrices.items()}
            roi = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
            info = {
                "height": 96,
                "width": 320,
                "distortion_model": "plumb_bob",
                "binning_x": 0,
                "binning_y": 0,
                "roi": roi,
            }
            write(f"/{name}/camera_info", "CameraInfo", 0, **info, **matrices)
        for second, pair in enumerate(pairs):
            for name, frame in zip(("left", "right"), pair[: 1 if second == 1 else 2]):  # one right frame is lost
                if encoding == "png":
                    content = np.frombuffer(encode_image(frame, ".png"), np.uint8)
                    write(f"/{name}/image/compressed", "CompressedImage", second, format="png", data=content)
                else:
                    shape = {"height": 96, "width": 320, "step": 960, "is_bigendian": 0}
                    write(
                        f"/{name}/image",
                        "Image",
                        second,
                        encoding=encoding,
                        data=frame[..., ::-1].ravel(),
                        **shape,
                    )


@pytest.mark.parametrize(("kind", "encoding"), [("ros1", "bgr8"), ("ros2", "png"), ("mcap", "bgr8")])
def test_bags(cli, tmp_path, pairs, kind, encoding):
    path = tmp_path / ("drive.bag" if kind == "ros1" else "drive")
    write_bag(path, kind, pairs, encoding)
    if kind == "mcap":
        path = Path(shutil.move(next(path.glob("*.mcap")), tmp_path / "alone.mcap"))
    result = cli("check", path, "--json").json()
    assert (result["pairs"], result["baseline_m"]) == (5, pytest.approx(0.54))
    assert np.array_equal(next(open_recordings(Source(data=path))[0].read([1]))(), pairs[2])
    cli("check", path, "--topics", "/a", "/b").refused("/left/image")


def test_a_manifest_joins_different_rigs(cli, tmp_path, scenes):
    camera = replace(RIG.left, width=200, height=150, cx=99.5, cy=74.5)
    scene = street(np.random.default_rng(0))
    write_image(tmp_path / "other/one.png", np.hstack([render(scene, camera, shift)[0] for shift in (0, 0.2)]))
    (tmp_path / "other/all.toml").write_text(
        f"[[recording]]\ndata = '{scenes / 'few'}'\n[[recording]]\ndata = 'one.png'\nfocal = 190\nbaseline = 0.2\n"
    )
    result = cli("check", "other/all.toml", "--json").json()
    assert (result["pairs"], [one["baseline_m"] for one in result["recordings"]]) == (7, [0.54, 0.2])


def test_a_damaged_video_frame_costs_only_itself(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        stream = container.add_stream("mjpeg", 10, width=32, height=32, pix_fmt="yuvj420p")
        for number in range(20):
            packet = av.Packet(
                b"damaged" if number == 8 else encode_image(np.full((32, 32, 3), 10 * number, np.uint8), ".jpg")
            )
            packet.stream, packet.pts, packet.dts = stream, number, number
            container.mux(packet)
    results = list(map(attempt, VideoTrack(tmp_path / "a.avi").read(range(20))))
    assert "frame 8" in results.pop(8)
    assert [round(frame.mean() / 10) for frame in results] == [*range(8), *range(9, 20)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("17000000{:02d}123_0.jpg", "17000000{:02d}123_1.jpg"),
        ("17000000{:02d}123_0.jpg", "17000000{:02d}125_1.jpg"),
        ("{}_capture_device0.png", "{}_capture_device2.png"),
        ("cam1_{}.png", "cam2_{}.png"),
        ("shot{}a.png", "shot{}b.png"),
        ("left/{}_capture_device0.png", "right/{}_capture_device2.png"),
    ],
)
@pytest.mark.parametrize("count", [2, 5])
def test_cameras_told_apart_by_a_part_of_the_name(tmp_path, pairs, left, right, count):
    for number, pair in enumerate(pairs[:count]):
        for pattern, frame in zip((left, right), pair):
            write_image(tmp_path / pattern.format(number), frame)
    if count > 2:
        (tmp_path / right.format(1)).unlink()
    (recording,) = open_recordings(Source(data=tmp_path))
    numbers = [0, 2, 3, 4] if count > 2 else [0, 1]
    assert recording.files == [tmp_path / pattern.format(number) for pattern in (left, right) for number in numbers]


def test_two_takes_of_joined_frames_are_not_two_cameras(tmp_path, pairs):
    for take, (number, pair) in product((1, 2), enumerate(pairs[:3])):
        write_image(tmp_path / f"take{take}_{number}.png", np.hstack(pair))
    (recording,) = open_recordings(Source(data=tmp_path))
    assert (len(recording.pairs), recording.layout) == (6, "side-by-side")


def test_links_count_each_pair_once(tmp_path, scenes):
    root = tmp_path / "footage"
    for place in (root / "monday", tmp_path / "elsewhere", tmp_path / "not-asked-for"):
        shutil.copytree(scenes / "few", place)
    links = {"loop": ".", "up": "..", "latest": "monday", "a": "../elsewhere", "b": "../elsewhere", "self": "self"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (recording,) = open_recordings(Source(data=root))
    assert [pair.sequence for pair in recording.pairs] == ["a"] * 6 + ["monday"] * 6


@pytest.mark.parametrize(
    ("made_at", "size"), [(None, [320, 96]), ((320, 96), [320, 96]), ((160, 96), [160, 96]), ((640, 192), [160, 96])]
)
def test_half_width_views_whose_pixels_are_flagged_as_wide(tmp_path, pairs, made_at, size):
    write_video(tmp_path / "a.mp4", (resize(np.hstack(pair), (320, 96)) for pair in pairs), aspect=2)
    options = {"focal": 190, "baseline": 0.54}
    if made_at:
        lens = Lens(RIG.left.resized(made_at))
        (tmp_path / "rig.toml").write_text(raw_rig_text(lens, lens, np.zeros(3), np.array([-0.54, 0, 0])))
        options = {"resized": made_at == (640, 192)}
    (footage,) = inspect_source(Source(data=tmp_path / "a.mp4", **options))
    camera = footage.rectification.lenses[0].camera
    assert not footage.fault
    assert [*camera.size, camera.fx, camera.fy] == pytest.approx([*size, 190 * size[0] / 320, 190])


@pytest.mark.parametrize(("width", "aspect"), [(160, 2), (320, 2)])
def test_predict_takes_the_stretched_or_the_stored_size(cli, trained, tmp_path, pairs, width, aspect):
    write_video(tmp_path / "a.mp4", [resize(pairs[0][0], (width, 96))] * 2, aspect=aspect)
    cli("predict", trained, "a.mp4", "--out", "out", "--format", "npy", "--format", "color").ok()
    ratio = np.load("out/a.frames/000000.npy") / fusedepth.load(trained).predict(pairs[0][0])
    assert np.median(ratio) == pytest.approx(1, abs=0.03)


def test_a_name_that_is_not_utf_8_is_spelt_out(cli, tmp_path, scenes):
    root = shutil.copytree(scenes / "few", tmp_path / os.fsdecode(b"caf\xe9"))
    assert "caf\\xe9: 6 pairs" in cli("check", root).ok().out
    assert open_recordings(Source(data=root))[0].pairs[0].sequence == "caf\\xe9"


def test_a_recording_cannot_be_changed(scenes):
    (recording,) = open_recordings(Source(data=scenes / "few"))
    assert {recording, replace(recording)} == {recording}


@pytest.mark.parametrize(
    ("name", "options", "focal_px", "baseline_m"),
    [
        ("sbs.h264", ["--focal", 383.16, "--baseline", 0.05], 383.16, 0.05),
        ("8uc3.bag", [], 337.15, 0.12),
        ("bayer.bag", [], 337.15, 0.12),
    ],
)
def test_real_cameras_files(cli, data, name, options, focal_px, baseline_m):
    result = cli("check", data / "cases/media" / name, *options, "--json").json()
    assert (result["focal_px"], result["baseline_m"]) == pytest.approx((focal_px, baseline_m), rel=1e-3)


def test_a_bayer_bag_has_the_colours_of_its_twin(data):
    bayer, plain = (
        resize(next(open_recordings(Source(data=data / "cases/media" / name))[0].read([0]))()[0], (84, 47))
        for name in ("bayer.bag", "8uc3.bag")
    )
    assert np.abs(bayer.astype(int) - plain).mean() < 3


@pytest.mark.parametrize(
    "clips",
    [
        ["left_1 right_1", "left_2 right_2", "left_3"],
        ["brighton_left brighton_right"],
        ["a_L a_R", "b_L b_R"],
    ],
)
def test_a_folder_of_left_and_right_clips(tmp_path, pairs, clips):
    for names in clips:
        for name, frames in zip(names.split(), zip(*pairs[:2])):
            write_video(tmp_path / f"{name}.mp4", frames)
    found = [" ".join(path.stem for path in one.files) for one in open_recordings(Source(data=tmp_path))]
    assert found == [names for names in clips if " " in names]


def test_clips_of_left_and_right_turns_are_one_cameras(tmp_path, pairs):
    for name in ("turn_left", "turn_right", "straight"):
        write_video(tmp_path / f"{name}.mp4", [pairs[0][0]])
    assert [one.is_one_camera for one in open_recordings(Source(data=tmp_path))] == [True] * 3


@pytest.mark.parametrize(("suffix", "sequence"), [("", "monday"), ("_1", "left_1")])
def test_videos_named_only_for_their_side_take_their_folders_name(tmp_path, suffix, sequence):
    (tmp_path / "monday").mkdir()
    for side in ("left", "right"):
        write_video(tmp_path / f"monday/{side}{suffix}.mp4", np.zeros((3, 48, 64, 3), np.uint8))
    (recording,) = open_recordings(Source(data=tmp_path / "monday"))
    assert recording.pairs[0].sequence == sequence
