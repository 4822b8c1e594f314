import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import RIG, pairs_of, write_video
from test_check import RAW, camchain, save
from test_recordings import write_bag

import fusedepth
from fusedepth.calibration import load_documents, read_camera
from fusedepth.calibration.rig_file import one_camera_text
from fusedepth.errors import UserError
from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens
from fusedepth.inspection import inspect_source
from fusedepth.media.images import write_image
from fusedepth.recordings import open_recordings
from fusedepth.recordings.source import Source

LENS, RIGHT_LENS = (Lens(lens.camera, lens.distortion[:2]) for lens in RAW.lenses)
K, D = LENS.camera.matrix, np.array([*LENS.distortion, 0, 0, 0])
REVERSED = camchain(RAW.lenses[::-1], RAW.rotation.T, -RAW.rotation.T @ RAW.translation_m)


@pytest.fixture(scope="module")
def pairs(scenes):
    return pairs_of(scenes / "few")[:3]


def opened(data, **options):
    return open_recordings(Source(data=data, **options))


def write_frames(folder, frames, names=None):
    for number, frame in enumerate(frames):
        write_image(folder / f"{names[number] if names else number}.png", frame)
    return folder


def first_frame(recording):
    (frame,) = next(recording.read([0]))()
    return frame


def lens_of(recording):
    return read_camera(list(recording.calibration), (320, 96), recording.view_names).rectification.lenses[0]


@pytest.mark.parametrize("inner", ["", "images", "frames", "rgb", "image_0", "cam0/data", "mav0/cam0/data"])
def test_a_folder_of_frames_beside_its_calibration(tmp_path, pairs, inner):
    root = tmp_path / "walk"
    write_frames(root / inner, [left for left, _ in pairs])
    write_frames(root / "depth", [left[..., 0] for left, _ in pairs] * 2)
    (root / "camera.toml").write_text(one_camera_text(LENS))
    (root / "metadata.yaml").write_text("weather: dry")
    for named in (root, root / inner):
        (recording,) = opened(named)
        assert (recording.is_one_camera, len(recording.pairs), lens_of(recording)) == (True, 3, LENS)
        assert np.array_equal(first_frame(recording), pairs[0][0])


def test_clips_drives_and_lists(tmp_path, pairs):
    lefts = [left for left, _ in pairs]
    for name in ("a", "b"):
        write_frames(tmp_path / f"kitti/day/{name}/image_02/data", lefts, [f"{n:010d}" for n in range(3)])
        write_video(tmp_path / f"{name}.mp4", lefts)
    (tmp_path / "frames.txt").write_text("\n".join(str(path) for path in tmp_path.rglob("*.png")))
    (tmp_path / "kitti/split.txt").write_text("\n".join(f"day/{name} {n} l" for name in "ab" for n in range(3)))
    for name in ("", "kitti", "frames.txt", "kitti/split.txt"):
        found = [(one.is_one_camera, len(one.pairs), one.pairs[0].sequence) for one in opened(tmp_path / name)]
        assert found == [(True, 3, "a"), (True, 3, "b")]


def test_real_footage(data):
    for name, count in (("drive", 1018), ("drive/drive.mp4", 1018), ("office/train", 280)):
        (recording,) = opened(data / name, poses=data / name.removesuffix("/drive.mp4") / "poses.txt")
        positions_m, _ = recording.travels[0].at(recording.times_s)
        assert (recording.is_one_camera, len(positions_m), len(recording.calibration)) == (True, count, 1)
        assert positions_m == pytest.approx(np.loadtxt(recording.travels[0].name)[:, 3::4])
    (recording,) = opened(data / "kitti-630/train/2011_09_26/2011_09_26_drive_0023_sync/image_02/data")
    assert read_camera(list(recording.calibration), (1242, 375)).rectification.lenses[0].camera.fx == 721.5377


@pytest.mark.parametrize("name", ["hobby-swapped", "mislabelled-fisheye", "converged", "corridor/train"])
def test_hard_stereo_stays_stereo_when_joined(data, tmp_path, name):
    (rig,) = opened(data / "cases" / name)
    for join, layout in ((np.hstack, "side-by-side"), (np.vstack, "top-bottom")):
        write_frames(tmp_path / layout, [join(load()) for load in rig.read(rig.spread(2))])
        assert opened(tmp_path / layout)[0].layout == layout


def test_mirrored_and_repeating_scenery_is_one_camera(tmp_path, pairs):
    left = pairs[0][0]
    scenery = {"mirrored": np.hstack([left, left[:, ::-1]]), "shelves": np.tile(left[:, 100:140], (1, 16, 1))}
    scenery["tiles"] = np.tile(left[40:72, 100:140], (8, 12, 1))
    for name, frame in scenery.items():
        assert opened(write_frames(tmp_path / name, [frame]))[0].is_one_camera, name


def test_a_rig_tells_of_stereo_that_is_too_dark_to_see(tmp_path, scenes, pairs):
    folder = write_frames(tmp_path / "night", [np.zeros((96, 640, 3), np.uint8)])
    assert opened(folder)[0].is_one_camera
    shutil.copy(scenes / "few/rig.toml", folder)
    assert opened(folder)[0].layout == "side-by-side"


def test_a_dark_clip_is_what_the_others_are(tmp_path, pairs):
    write_video(tmp_path / "a.mp4", [np.zeros((96, 640, 3), np.uint8)] * 2)
    write_video(tmp_path / "b.mp4", map(np.hstack, pairs))
    assert [one.layout for one in opened(tmp_path)] == ["side-by-side"] * 2


def test_the_left_view_of_any_stereo_set(tmp_path, pairs):
    save(tmp_path / "folders", pairs)
    write_frames(tmp_path / "joined", map(np.vstack, pairs))
    write_frames(tmp_path / "crossed", [np.hstack(pair[::-1]) for pair in pairs])
    (save(tmp_path / "numbered", pairs, ("cam1", "cam0")) / "camchain.yaml").write_text(REVERSED)
    (tmp_path / "videos").mkdir()
    for name, frames in zip(("left", "right"), zip(*pairs)):
        write_video(tmp_path / f"videos/{name}.mp4", frames)
    write_bag(tmp_path / "a.bag", "ros1", pairs, "bgr8")
    for name in ("folders", "joined", "crossed", "numbered", "videos", "a.bag"):
        (recording,) = opened(tmp_path / name, one_camera=True, swap=name == "crossed")
        assert len(recording.pairs) == len(recording.times_s) == 3
        assert np.abs(first_frame(recording).astype(int) - pairs[0][0]).mean() < 4, name
    assert lens_of(opened(tmp_path / "numbered", one_camera=True)[0]) == LENS
    assert lens_of(opened(tmp_path / "numbered/cam0")[0]) == RIGHT_LENS
    (recording,) = opened(tmp_path / "a.bag", topic="/right/image")
    assert (recording.times_s.tolist(), lens_of(recording)) == ([100, 102], Lens(RIG.left))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--height", 1.5], "--one-camera"),
        (["--poses", "poses.txt"], "--one-camera"),
        (["--fps", 10], "--one-camera"),
        (["--one-camera", "--fov", 90, "--focal", 190], "not both"),
        (["--one-camera", "--fov", 200], "fov"),
        (["--one-camera", "--baseline", 1], "not both"),
        (["--one-camera", "--topic", "/a"], "--topic does not apply"),
        (["--one-camera", "--time-offset", 1], "--poses or --speed"),
    ],
)
def test_options_that_cannot_apply(cli, scenes, options, words):
    cli("check", scenes / "few", *options).refused(words)


STAMPS = [f"170000000{n}.5" for n in (0, 1, 3)]
NANOSECONDS = [f"170000000{n}500000000" for n in (0, 1, 3)]


@pytest.mark.parametrize(
    ("names", "file", "text"),
    [
        (STAMPS, "", ""),
        (NANOSECONDS, "", ""),
        ([f"shot_{stamp[:13]}" for stamp in NANOSECONDS], "", ""),
        (None, "times.txt", "\ufeff0.0e0\r\n1.0\r\n\r\n3.0\r\n"),
        (["0", "1", "3"], "timestamps.txt", "".join(f"2011-09-26 13:02:2{n}.964389445\n" for n in range(5))),
        (None, "rgb.txt", "# timestamp filename\n7 rgb/0.png\n8 rgb/1.png\n10 rgb/2.png\n"),
        (None, "rgb.csv", "#timestamp [ns],filename\n" + "".join(f"{t},{n}.png\n" for n, t in enumerate(NANOSECONDS))),
    ],
)
def test_frames_times(tmp_path, pairs, names, file, text):
    write_frames(tmp_path / "rgb", [left for left, _ in pairs], names)
    if file:
        (tmp_path / file).write_bytes(text.encode())
    (recording,) = opened(tmp_path)
    assert recording.is_timed
    assert recording.times_s - recording.times_s[0] == pytest.approx([0, 1, 3], abs=1e-5)


def test_a_log_named_after_the_folder_is_no_list_of_times(tmp_path, pairs):
    (tmp_path / "walk.csv").write_text("time,speed m/s\n0,5\n1,4\n2,3")
    assert not opened(write_frames(tmp_path / "walk", [left for left, _ in pairs]))[0].is_timed


def test_a_stated_rate_counts_dropped_frames_and_overrides_a_videos(tmp_path, pairs):
    lefts = [left for left, _ in pairs]
    assert opened(write_frames(tmp_path / "a", lefts, [10, 20, 40]), fps=2)[0].times_s.tolist() == [0, 0.5, 1.5]
    write_video(tmp_path / "a.mp4", lefts)
    assert opened(tmp_path / "a.mp4", fps=4)[0].times_s.tolist() == [0, 0.25, 0.5]


def write_storage(path, **arrays):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in arrays.items():
        storage.write(key, value)
    storage.release()


ORB = "Camera.fx: 204\nCamera.fy: 204\nCamera.cx: 161\nCamera.cy: 47\nCamera.k1: -0.12\nCamera.k2: 0.03\n"
EUROC = "T_BS: {}\nresolution: [320, 96]\nintrinsics: [204, 204, 161, 47]\ndistortion_model: radial-tangential\n"
WRITERS = {
    "calibration.npz": lambda path: np.savez(path, mtx=K, dist=D),
    "K.npy": lambda path: (np.save(path, K), np.save(path.with_name("dist.npy"), D)),
    "lens.json": lambda path: path.write_text(json.dumps({"camera_matrix": K.tolist(), "dist_coeffs": D.tolist()})),
    "out.xml": lambda path: write_storage(path, camera_matrix=K, distortion_coefficients=D),
    "intrinsics.yml": lambda path: write_storage(path, M1=K, D1=D, M2=2 * K, D2=D),
    "orb.yaml": lambda path: path.write_text(ORB),
    "sensor.yaml": lambda path: path.write_text(EUROC + "distortion_coefficients: [-0.12, 0.03, 0, 0]"),
    "camchain.yaml": lambda path: path.write_text(REVERSED),
    "rig.toml": lambda path: path.write_text(RAW.text()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_camera_is_found_in_every_format(tmp_path, pairs, name):
    write_frames(tmp_path / "images", [pairs[0][0]])
    WRITERS[name](tmp_path / name)
    assert lens_of(opened(tmp_path)[0]) == LENS


@pytest.mark.parametrize("text", ["P0: 190 0 159.5 0 0 190 47.5 0 0 0 1 0", "size = [320, 96]\nfocal_px = 190"])
def test_an_ideal_lens_alone(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert read_camera(load_documents([tmp_path]), (320, 96)).rectification.lenses[0] == Lens(RIG.left)


def test_ros_cameras_are_not_mixed_up(tmp_path):
    text = f"width: 320\nheight: 96\nK: {K.ravel().tolist()}\nD: {D.tolist()}\nR: [1, 0, 0, 0, 1, 0, 0, 0, 1]\n"
    for name in ("front", "rear"):
        (tmp_path / f"{name}.yaml").write_text(text + "P: [190, 0, 159.5, 0, 0, 190, 47.5, 0, 0, 0, 1, 0]")
    documents = load_documents([tmp_path])
    for topic, lens in (("/a/image_raw", LENS), ("/a/image_rect_color", Lens(RIG.left))):
        assert read_camera(documents[:1], (320, 96), (topic,)).rectification.lenses[0] == lens
    with pytest.raises(UserError, match="several cameras"):
        read_camera(documents, (320, 96), ("clip.mp4",))


@pytest.mark.parametrize(("shifts", "fisheye"), [([0], False), ([0], True), ([0, 0.08], False)])
def test_one_camera_or_joined_frames_of_a_checkerboard(tmp_path, trained, shifts, fisheye):
    lens = Lens(Camera.centred((360, 270), 220 if fisheye else 300), (0.02, 0, 0, 0), fisheye)
    rays, random = lens.resized((720, 540)).pixel_rays(), np.random.default_rng(0)

    def photograph(turn, corner):
        origin, directions = -corner @ turn, rays @ turn
        x, y = np.moveaxis((origin + directions * (-origin[2] / directions[..., 2:]))[..., :2] / 0.04, 2, 0)
        is_black = (np.floor(x) + np.floor(y)) % 2 * (x > -1) * (x < 7) * (y > -1) * (y < 4)
        return cv2.resize((230 - 200 * is_black).astype(np.uint8), (360, 270), interpolation=cv2.INTER_AREA)

    for number in range(10):
        turn = cv2.Rodrigues(random.uniform(-0.5, 0.5, 3))[0]
        corner = random.uniform((-0.13, -0.13, 0.45), (-0.05, 0.0, 0.55))
        write_image(tmp_path / f"board/{number}.png", np.hstack([photograph(turn, corner - (x, 0, 0)) for x in shifts]))
    out = tmp_path / "camera.toml"
    result = fusedepth.calibrate(tmp_path / "board", board=(7, 4), square=0.04, fisheye=fisheye, out=out)
    assert (result.focal_px, result.baseline_m or 0) == pytest.approx((lens.camera.fx, shifts[-1]), rel=0.02)
    if len(shifts) == 1:
        options = {"calibration": out, "allow_unfamiliar": True, "formats": ["npy"]}
        fusedepth.predict(trained, tmp_path / "board/0.png", out=tmp_path / "out", **options)
        assert np.load(tmp_path / "out/0.npy").shape == (270, 360)


def test_each_clip_takes_the_camera_that_its_name_tells(tmp_path, pairs):
    focals_px = {"cam0": 190, "cam1": 200, "cam2": 210}
    camera = "{}: {{resolution: [320, 96], intrinsics: [{f}, {f}, 160, 48], distortion_model: none}}\n"
    (tmp_path / "camchain.yaml").write_text("".join(camera.format(name, f=f) for name, f in focals_px.items()))
    for name in ("cam1", "cam2"):
        write_frames(tmp_path / name, [pairs[0][0]])
    assert [one.rig.left.fx for one in inspect_source(Source(data=tmp_path))] == [200, 210]


def test_only_folders_of_labels_are_passed_over(tmp_path, pairs):
    footage = ["Brighton", "conference", "dispatch", "flowers", "segment-01"]
    for name in [
        *footage,
        "Depth",
        "disp_0",
        "seg",
        "segmentations",
        "gtFine",
        "flow_occ",
        "cam_right",
        "rightImg8bit",
    ]:
        write_frames(tmp_path / name, [pairs[0][0]])
    assert [one.pairs[0].sequence for one in opened(tmp_path)] == footage
