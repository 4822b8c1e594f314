"""Calibrating two webcams from a checkerboard."""

import re
import tomllib

import cv2
import numpy as np
import pytest
from helpers import write_video

from fusedepth.geometry.camera import Camera
from fusedepth.geometry.view import Lens
from fusedepth.inspection import board_views
from fusedepth.media.images import write_image

LENS = Lens(Camera.centred((240, 180), 200), (-0.12, 0.03, 0, 0))
BOARD = "--board", "7x4", "--square", 0.04


def waved_board(times_s, right_m):
    """Each camera sees another background, as it does in a room."""
    rays = LENS.resized((480, 360)).pixel_rays()
    background = np.linspace(*(60, 200)[:: -1 if right_m else 1], 360)[:, None]
    for time_s in times_s:
        turn = cv2.Rodrigues(np.sin(time_s * np.array([1.5, 1.0, 0.6]) + (0, 1, 0)) * (0.5, 0.5, 0.2))[0]
        centre = (0.04 - right_m, 0, 0.55) + 0.05 * np.sin(time_s * np.array([0.8, 1.2, 0.5]))
        origin, directions = (0.12, 0.06, 0) - centre @ turn, rays @ turn
        x, y = np.moveaxis((origin + directions * (-origin[2] / directions[..., 2:]))[..., :2] / 0.04, 2, 0)
        squares = 230 - 200 * ((np.floor(x) + np.floor(y)) % 2 * (abs(x - 3) < 4) * (abs(y - 1.5) < 2.5))
        picture = np.where((abs(x - 3) < 4.7) & (abs(y - 1.5) < 3.2), squares, background).astype(np.uint8)
        yield cv2.cvtColor(cv2.resize(picture, (240, 180), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)


def test_two_videos_that_started_apart_and_between_frames(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(board_views, "MAX_PAIRS", 24)
    write_video(tmp_path / "left.mp4", waved_board(np.arange(70) / 10, 0))
    write_video(tmp_path / "right.mp4", waved_board(np.arange(70) / 10 + 0.75, 0.08))
    for number, (first, second, *options) in enumerate(
        [("left.mp4", "right.mp4"), ("right.mp4", "left.mp4", "--swap", "--time-offset", -0.75)]
    ):
        outcome = cli("calibrate", first, "--right", second, *BOARD, *options, "--out", f"{number}.toml").ok()
        assert float(re.search(r"baseline (\S+) m", outcome.out)[1]) == pytest.approx(0.08, rel=0.01)
        assert "size = [240, 180]" in (tmp_path / f"{number}.toml").read_text()
        if not options:
            assert float(re.search(r"starts (\S+) s", outcome.err)[1]) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("distortion", "reach_m", "limit_px"), [((-0.35, 0.15, 0, 0, -0.04), 0.06, 5), ((-0.4, 0.9, 0, 0, -1.2), 0.16, 3)]
)
def test_the_lens_holds_in_the_pictures_corners(cli, tmp_path, monkeypatch, distortion, reach_m, limit_px):
    camera, random, views = Camera.centred((640, 480), 540), np.random.default_rng(0), []
    points = np.insert(np.mgrid[:9, :6].T.reshape(-1, 2) * 0.025 - (0.1, 0.06), 2, 0, axis=1)

    def seen(points, turn=(0, 0, 0), place=(0, 0, 0), matrix=camera.matrix, distortion=distortion):
        return cv2.projectPoints(points, *(np.array(one, float) for one in (turn, place, matrix, distortion)))[0]

    while len(views) < 40:
        corners = seen(points, random.uniform(-0.5, 0.5, 3), (*random.uniform(-reach_m, reach_m, 2) * (1.3, 1), 0.5))
        if (abs(corners - (320, 240)) < (315, 235)).all():
            views.append((camera.size, random.normal(corners, 0.1).astype(np.float32)[None]))
    monkeypatch.setattr("fusedepth.inspection.checkerboard.board_views", lambda *_: views)
    write_image(tmp_path / "board/0.png", np.zeros((48, 64, 3), np.uint8))
    said = cli("calibrate", "board", "--board", "9x6", "--square", 0.025).ok().err
    assert ("nearer the corners" in said) == (reach_m < 0.1)
    found = tomllib.loads((tmp_path / "rig.toml").read_text())
    rim = np.array([(x, y, 1) for x in (-0.56, 0.56) for y in (-0.42, 0.42)])
    gaps_px = seen(rim, matrix=found["matrix"], distortion=found["distortion"]) - seen(rim)
    assert np.linalg.norm(gaps_px, axis=2).mean() < limit_px
