import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import RIG, TINY, material_of, pairs_of, tiny_options
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from test_recordings import write_bag

from fusedepth.dataset import store
from fusedepth.dataset.batches import Sampler
from fusedepth.dataset.holdout import hold_out
from fusedepth.dataset.variety import looks_of, most_varied_first, repeats
from fusedepth.demo.render import Box, Scene, render
from fusedepth.demo.scenes import ROOM_RIG, room, save_scenes, street
from fusedepth.geometry.camera import Camera, Rig
from fusedepth.geometry.rectification import Rectification
from fusedepth.geometry.view import Lens
from fusedepth.geometry.whole_picture import whole_picture
from fusedepth.hints import source
from fusedepth.hints.measured import MeasuredHints, thin_weighted
from fusedepth.media.images import grey
from fusedepth.progress import reporting_to
from fusedepth.recordings.source import Source
from fusedepth.training.footage import checked_recordings
from fusedepth.training.request import Request


def written_ns(records):
    return Path(records.filename).stat().st_mtime_ns


def walk(frames, seed, pace=1.0):
    """Thumbnails of a camera that pans along a random wall."""
    wall = cv2.resize(np.random.default_rng(seed).uniform(0, 255, (8, 200)), (1600, 16), interpolation=cv2.INTER_CUBIC)
    return np.stack([wall[:, round(pace * at) :][:, :32] for at in range(frames)]).clip(0, 255)


def parked(thumbnail, frames):
    """With noise and drifting exposure."""
    noise = np.random.default_rng(0).normal(0, 0.7, (frames, 16, 32))
    return thumbnail * np.linspace(1, 0.6, frames)[:, None, None] + noise


def test_rigs_of_other_shapes_are_fitted_in_without_squashing(scenes, tmp_path):
    save_scenes(tmp_path / "rooms", room, ROOM_RIG, range(4), with_truth=False)
    (tmp_path / "all.toml").write_text(f"[[recording]]\ndata = '{scenes / 'few'}'\n[[recording]]\ndata = 'rooms'")
    streets, rooms = (part.scene for part in material_of(tmp_path / "all.toml").parts)
    assert rooms.rig.left.fx / rooms.rig.left.fy == pytest.approx(streets.rig.left.fx / streets.rig.left.fy, rel=0.02)
    assert rooms.valid.mean() == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("distortion", [(-0.28, 0.074, 0, 0), (-0.36, 0.175, 0, 0), (0.1, 0, 0, 0)])
def test_the_whole_of_a_distorted_frame_gets_depth(distortion):
    lens = Lens(Camera(376, 240, 229, 229, 183, 124), distortion)
    rectification = Rectification.of_pose(
        lens, lens, cv2.Rodrigues(np.array([0.01, 0.01, 0]))[0], np.array([-0.1, 0, 0])
    )
    view = rectification.views(whole_picture(rectification).resized((224, 140)))[0]
    assert np.isfinite(view.way_back[1]).mean() > 0.98


def test_a_fisheye_gets_depth_across_120_degrees():
    lens = Lens(Camera.centred((512, 512), 190), (0.003, 0.001, 0, 0), fisheye=True)
    rectification = Rectification.of_pose(lens, lens, np.eye(3), np.array([-0.1, 0, 0]))
    seen = np.isfinite(rectification.views(whole_picture(rectification).resized((224, 224)))[0].way_back[1])
    assert 120 < np.degrees(seen[256].sum() / 190) < 130


def test_hints_agree_with_the_truth_and_mark_the_sky(scenes):
    examples = material_of(scenes / "few").training
    depths = [
        cv2.resize(render(street(np.random.default_rng(pair.row)), RIG.left)[1], (112, 32)) for pair in examples.pairs
    ]
    truth, (q, weight, sky) = (
        RIG.left.relative_focal / np.array(depths),
        (examples.hints[n][:, 0] for n in source.Hints._fields),
    )
    measured = (weight > 0) & ~sky
    assert measured.mean() > 0.6
    assert np.nanmedian(np.abs(q[measured] / truth[measured] - 1)) < 0.04
    assert np.isnan(truth[sky]).mean() > 0.9 and sky[np.isnan(truth)].mean() > 0.5


@pytest.mark.parametrize(("width_m", "ceiling_m", "length_m"), [(2, 1.3, 20), (3, 1.5, 80), (24, 7, 120)])
def test_a_white_ceiling_is_not_sky_however_long_the_hall(width_m, ceiling_m, length_m):
    rig, wall = Rig(Camera.centred((320, 240), 280), 159.5, 0.05 * width_m), ((0.5, 0.45, 0.4), 0.02 * width_m)
    boxes = [
        Box((side * width_m - width_m / 2, -20, -1), (side * width_m + width_m / 2, 2, 200), *wall) for side in (-1, 1)
    ]
    boxes += [Box((-50, 1.5, -1), (50, 2, 200), *wall), Box((-50, -20, length_m), (50, 2, 200), *wall)]
    boxes.append(Box((-50, -30, -1), (50, -ceiling_m, 200), (3.0, 3.0, 3.0)))  # blown out
    images = np.stack(
        [render(Scene(boxes, (0, 0, 0), np.zeros(3)), rig.left, shift)[0] for shift in (0, rig.baseline_m)]
    )
    valid = np.ones(images.shape[:3], bool)
    hints = MeasuredHints()(
        source.Scene(rig, valid, valid, 0.2, 100), source.Shot(images, np.stack(list(map(grey, images))))
    )
    assert hints.weight.mean() > 0.3 and not hints.sky.any()


@pytest.mark.parametrize("folder", ["cases/corridor/train", "library/train/part-2", "drone/train/part-1"])
def test_nothing_in_real_rooms_is_sky(data, folder):
    calibration = next(
        path / "rig.toml" for path in (data / folder, (data / folder).parent) if (path / "rig.toml").exists()
    )
    material = material_of(data / folder, TINY.changed({"size": (96, 64)}), calibration=(calibration,))
    assert not material.training.hints["sky"].any()


def test_kittis_sky_is_far(data):
    drive = data / "kitti-630/train/2011_09_26/2011_09_26_drive_0023_sync"
    sky = material_of(drive, TINY.changed({"size": (320, 96)})).training.hints["sky"]
    assert sky.any(axis=(1, 2, 3)).mean() > 0.5 and not sky[:, :, 48:].any()


def test_thin_things_weigh_more():
    q = np.full((2, 4, 200), 0.01, np.float32)
    q[..., 20:23], q[..., 100:140], q[..., 150:] = 0.05, 0.05, 0
    assert thin_weighted(q, 6, 0.02)[0, 0, [0, 21, 120, 160]].tolist() == [1, 6, 1, 0]


def test_the_cache_is_reused_until_a_source_changes_and_drops_repeats(scenes, tmp_path):
    folder = shutil.copytree(scenes / "few", tmp_path / "few")
    first = material_of(folder)
    written = written_ns(first.parts[0].records), written_ns(first.training.hints)
    again = material_of(folder)
    assert (written_ns(again.parts[0].records), written_ns(again.training.hints)) == written
    other_hints = material_of(folder, TINY.changed({"loss": {"thin_weight": 2}}))
    assert written_ns(other_hints.parts[0].records) == written[0]
    assert other_hints.training.hints.filename != first.training.hints.filename
    for side in ("left", "right"):
        shutil.copy(folder / side / "000001.png", folder / side / "000002.png")
    assert sorted(pair.row for pair in material_of(folder).training.pairs) == [0, 1, 3, 4, 5]


def test_the_cache_is_bounded_and_checked_against_free_disk(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEDEPTH_CACHE", str(tmp_path / "cache"))
    shutil.copytree(scenes / "few", tmp_path / "cache/my footage")
    for folder in ("few", "train"):
        material = material_of(scenes / folder, TINY.changed({"cache_gb": 2e-3}))
    assert 10 < len(material.training.pairs) < 30
    assert (tmp_path / "cache/my footage/rig.toml").exists()
    assert sum(path.stat().st_size for path in tmp_path.rglob("records")) <= 2e6
    monkeypatch.setattr(store.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    cli("train", scenes / "few", "--out", "run", *tiny_options(tmp_path)).refused("disk space", "FUSEDEPTH_CACHE")


def test_an_entry_stops_at_its_deadline_and_goes_on_after_a_torn_write():
    def squares(count, **limits):
        make = lambda start: ((n * n,) for n in range(start, count))  # noqa: E731
        return store.Store(1).records(store.key_of("squares"), np.dtype([("n", "i8")]), count, make, "", **limits)

    first = squares(9, deadline_s=time.monotonic(), least=3)
    assert first["n"].tolist() == [0, 1, 4]
    with Path(first.filename).open("ab") as file:
        file.write(b"torn")
    assert squares(5)["n"].tolist() == [0, 1, 4, 9, 16]
    assert len(squares(2)) == 2


def test_noise_and_exposure_do_not_make_frames_different_but_a_passer_by_does():
    still = parked(walk(1, 0)[0], 50)
    assert all(repeats(frame, still[0]) for frame in still[1:30])
    still[1, 6:12, 10:12] += 60
    assert not repeats(still[1], still[0])


def test_held_out_frames_come_from_every_sequence_that_can_spare_them():
    lengths = [300, 200, 18, 6]
    looks = looks_of(np.concatenate([walk(length, seed, pace=2) for seed, length in enumerate(lengths)]))
    sequences = np.split(np.arange(len(looks)), np.cumsum(lengths)[:-1])
    training, held = hold_out(looks, sequences, 0.05)
    assert [np.isin(frames, held).any() for frames in sequences] == [True, True, True, False]
    assert all(np.isin(frames, training).mean() > 0.65 for frames in sequences)
    assert (held[:, None] - training)[held[:, None] > training].min() > 2


def test_a_parked_camera_is_held_out_once_at_most():
    moving = walk(200, 0, pace=2)
    _, held = hold_out(looks_of(np.concatenate([moving, parked(moving[-1], 150)])), [np.arange(350)], 0.05)
    assert len(held) >= 5 and (held >= 199).sum() <= 1


def test_the_most_varied_frames_come_first():
    looks = looks_of(np.concatenate([walk(100, 0, pace=0.02), *(walk(1, seed) for seed in (1, 2, 3))]))
    order, _ = most_varied_first(looks, [0])
    assert set(order[:4]) == {0, 100, 101, 102} and sorted(order) == list(range(103))


def test_an_epoch_holds_each_pair_once():
    sampler = Sampler(7, 0)
    assert sorted(sampler[place] for place in range(7, 14)) == list(range(7))


def test_another_right_topic_of_one_bag_is_not_taken_from_the_cache(scenes, tmp_path):
    pairs = pairs_of(scenes / "few")
    write_bag(tmp_path / "near.bag", "ros1", pairs, "rgb8")
    write_bag(tmp_path / "far.bag", "ros1", [(left, np.roll(right, -4, 1)) for left, right in pairs], "rgb8")
    with rosbag1.Writer(tmp_path / "all.bag") as joined:
        for name, side in (("near", "left"), ("near", "right"), ("far", "right")):
            with rosbag1.Reader(tmp_path / f"{name}.bag") as bag:
                (old,) = bag.topics[f"/{side}/image"].connections
                new = joined.add_connection(f"/{name}_{side}", old.msgtype, typestore=get_typestore(Stores.ROS1_NOETIC))
                for _, time_ns, content in bag.messages([old]):
                    joined.write(new, time_ns, content)
    near, far = (
        material_of(tmp_path / "all.bag", topics=("/near_left", topic), focal=190, baseline=0.54).parts[0].records
        for topic in ("/near_right", "/far_right")
    )
    assert np.array_equal(near["images"][:, 0], far["images"][:, 0])
    assert not np.array_equal(near["images"][:, 1], far["images"][:, 1])


@pytest.mark.parametrize(("is_whole", "shares"), [(True, range(97, 101)), (False, range(70, 85))])
def test_a_run_says_how_much_of_a_raw_frame_its_own_model_will_see(data, is_whole, shares):
    heard, config = [], TINY.changed({"whole_picture": is_whole})
    with reporting_to(heard.append):
        checked_recordings(Request(source=Source(data=data / "rigs/euroc"), config=config))
    assert int(re.search(r"depth for (\d+)%", heard[-1].text)[1]) in shares
