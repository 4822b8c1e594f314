import av
import cv2
import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from fusedepth.errors import UserError
from fusedepth.media.images import encode_image, write_image
from fusedepth.recordings import open_recordings
from fusedepth.recordings.source import Source
from fusedepth.recordings.travel import Travel

NOON_S = 1748779200  # 2025-06-01T12:00:00Z
TIMES_S = np.arange(21) / 10


def turn(angle):
    return cv2.Rodrigues(np.array([0.0, angle, 0.0]))[0]


def write_clip(path, **tags):
    """Two seconds."""
    with av.open(path, "w", options={"movflags": "use_metadata_tags"}) as container:
        container.metadata.update(tags)
        stream = container.add_stream("mpeg4", 10, width=64, height=64)
        for _ in TIMES_S:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
        container.mux(stream.encode())
    return path


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4")


def followed(data, option=None, text=None, name="log.txt", **options):
    """The last clip's positions and rotations at its frames, and its notes."""
    if option:
        options[option] = (data if data.is_dir() else data.parent) / name
        options[option].write_bytes(text.encode())
    recording = open_recordings(Source(data=data, **options))[-1]
    return *recording.travels[0].at(recording.times_s), " ".join(recording.notes)


def lines(rows, mark=" "):
    return "".join(mark.join(map(str, row)) + "\n" for row in rows)


def matrices(rows=3, times_s=TIMES_S):
    poses = (np.vstack([np.column_stack([turn(t), [3 * t, 0, 0]]), [0, 0, 0, 1]]) for t in times_s)
    return lines(pose[:rows].ravel() for pose in poses)


def tum(start_s):
    return lines((start_s + t, 3 * t, 0, 0, 0, np.sin(t / 2), 0, np.cos(t / 2)) for t in np.arange(9) / 4)


EUROC = lines(((NOON_S * 4 + n) * 250_000_000, 0.75 * n, 0, 0, np.cos(n / 8), 0, np.sin(n / 8), 0) for n in range(9))


def test_interpolation_stops_at_the_ends_and_at_gaps():
    times_s = np.array([0, 1, 2, 3, 60.0])
    travel = Travel("", times_s, np.outer(times_s, [2, 0, 0]), np.array([turn(t / 4) for t in times_s]))
    positions_m, rotations = travel.at(np.array([-1, 0, 1.5, 3, 30, 60, 61]))
    assert positions_m[:, 0] == pytest.approx([np.nan, 0, 3, 6, np.nan, 120, np.nan], nan_ok=True)
    assert rotations[2] == pytest.approx(turn(0.375))
    assert np.isnan(rotations[[0, 4, 6]]).all()


@pytest.mark.parametrize(
    "text",
    [
        matrices(),
        matrices(4),
        "\ufeff" + matrices().replace(" ", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        "# ground truth\n# timestamp tx ty tz qx qy qz qw\n" + tum(0),
        tum(NOON_S),
        tum(5000),
        EUROC.replace(" ", ","),
        "#timestamp, p_x [m], p_y [m], p_z [m], q_RS_w [], q_x [], q_y [], q_z []\n" + EUROC.replace(" ", ", "),
    ],
    ids=range(8),
)
def test_forms_of_poses(clip, text):
    positions_m, rotations, _ = followed(clip, "poses", text)
    assert positions_m == pytest.approx(np.outer(TIMES_S, [3, 0, 0]), abs=1e-4)
    assert rotations[7] == pytest.approx(turn(0.7), abs=1e-3)


@pytest.mark.parametrize("text", [matrices(), tum(0), tum(NOON_S)], ids=range(3))
def test_the_offset_is_added_to_the_poses_clock(clip, text):
    positions_m, *_ = followed(clip, "poses", text, time_offset=0.5)
    assert positions_m[[4, 5, 15], 0] == pytest.approx([np.nan, 0, 3], abs=1e-4, nan_ok=True)


def test_poses_beside_the_footage_may_not_be_metres_and_so_are_only_pointed_out(clip):
    clip.with_name("poses.txt").write_text(matrices())
    (recording,) = open_recordings(Source(data=clip))
    assert not recording.travels
    assert "name them with --poses" in recording.notes[-1]


def test_frames_with_no_times_need_a_rate_for_a_timed_log(tmp_path):
    for number in range(3):
        write_image(tmp_path / f"{number}.png", np.zeros((64, 64), np.uint8))
    with pytest.raises(UserError, match="--fps"):
        followed(tmp_path, "poses", tum(0))
    assert followed(tmp_path, "poses", tum(0), fps=2)[0][:, 0] == pytest.approx([0, 1.5, 3])


def test_a_bare_stream_that_states_no_rate_needs_one_too(tmp_path):
    (clip := tmp_path / "a.mjpeg").write_bytes(encode_image(np.zeros((64, 64, 3), np.uint8), ".jpg") * 3)
    with pytest.raises(UserError, match="--fps"):
        followed(clip, "poses", tum(0))
    assert followed(clip, "poses", tum(0), fps=2)[0][:, 0] == pytest.approx([0, 1.5, 3])


@pytest.mark.parametrize(
    "text",
    [
        "time,speed (m/s)\n0,10\n1,10\n2,10",
        "Trip 4\n\nZeit [ms];Geschwindigkeit [km/h]\r\n0;36,0\r\n500;\r\n2000;36,0\r\n",
        "lat\tspeedMph\tTimestamp\n" + "".join(f"1\t22.3694\t{NOON_S + n}000\n" for n in range(3)),
        "Date,Time,Speed (knots)\n1/6/25,23:59:59,19.4384\n2/6/25,00:00:00,19.4384\n2/6/25,00:00:01,19.4384",
        "time,speed_kmh,speed accuracy (m/s)\n2025-06-01T14:00:02+02:00,36,1\n2025-06-01T12:00:00Z,36,1",
        'time,speed m/s\n"6/1/2025 12:59:59 PM",10\n"6/1/2025 1:00:00 PM",-1\n"6/1/2025 1:00:01 PM",10',
    ],
)
def test_forms_of_speeds(clip, text):
    positions_m, rotations, _ = followed(clip, "speed", text, "log.csv")
    assert positions_m == pytest.approx(np.outer(TIMES_S, [10, 0, 0]), abs=1e-3)
    assert rotations is None


def gpx(seconds, speed=None):
    """Northwards from 45 degrees, at t m/s after t seconds."""
    points = [
        f'<trkpt lat="{45 + t * t / 2 / 111131.8:.9f}" lon="7"><time>2025-06-01T12:00:{t:02d}Z</time>'
        + (f"<extensions><a:speed>{speed * t}</a:speed></extensions>" if speed else "")
        + "</trkpt>"
        for t in range(seconds)
    ]
    segments = "".join(f"<trkseg>{''.join(part)}</trkseg>" for part in (points[:11], points[11:]))
    return f'<gpx xmlns="http://www.topografix.com/GPX/1/1" xmlns:a="urn:a"><trk>{segments}</trk></gpx>'


@pytest.mark.parametrize(
    ("tags", "speed", "start_s", "words"),
    [
        ({"creation_time": "2025-06-01T12:00:10Z"}, None, 10, "creation time"),
        ({"creation_time": "2025-06-01T14:00:10Z"}, 1, 10, "+2 h"),
        ({"creation_time": "2025-06-01T12:00:12Z", "com.android.version": "14"}, 1, 10, "creation time"),
        ({"creation_time": "2025-06-01T12:00:10Z"}, 3.6, 10, "not used"),
        ({"creation_time": "2026-01-01T00:00:00Z"}, 1, 0, "start with the first frame"),
        ({}, None, 0, "start with the first frame"),
    ],
)
def test_a_gpx_track_is_aligned(tmp_path, tags, speed, start_s, words):
    positions_m, _, notes = followed(write_clip(tmp_path / "a.mp4", **tags), "speed", gpx(30, speed), "a.gpx")
    assert positions_m[-1, 0] - positions_m[0, 0] == pytest.approx(2 * start_s + 2, rel=1e-3)
    assert words in notes


@pytest.mark.parametrize(("dated", "start_s"), [(True, 20), (False, 2.1)])
def test_clips_share_one_log(tmp_path, dated, start_s):
    for second in (0, 20):
        write_clip(tmp_path / f"{second}.mp4", **{"creation_time": f"2025-06-01T12:00:{second:02d}Z"} if dated else {})
    positions_m, *_ = followed(tmp_path, "speed", "t,speed m/s\n" + lines(((t, 1) for t in range(30)), ","))
    assert positions_m[0, 0] == pytest.approx(start_s)


@pytest.mark.parametrize(
    ("option", "name", "text", "words"),
    [
        ("poses", "a.txt", matrices(times_s=TIMES_S[1:]), "20 poses for 21 frames"),
        ("poses", "a.txt", matrices() + "1 2 3", "line 22"),
        ("poses", "a.txt", lines([range(12)] * 21), "line 1: not a pose"),
        ("poses", "a.txt", lines([n, 0, 0, 0, 1, 2, 3, 4] for n in range(3)), "quaternions"),
        ("poses", "a.txt", "t x_mm y_mm z_mm qx qy qz qw\n" + tum(0), "metres"),
        ("poses", "a.txt", "", "no poses"),
        ("poses", "a.txt", "0 n/a 0 0 0 0 0 1\n" + tum(1), "line 1"),
        ("speed", "a.csv", "time,speed m/s\n45809.5,1\n45809.50001,1", "may not be seconds"),
        ("poses", "a.txt", "0.5;1,200;0;0;0;0;0;1\n1.5;1,207;0;0;0;0;0;1", "line 1.*thousands.*'1,200'"),
        ("speed", "a.csv", "time (ms);speed m/s\n1.000;2,5\n1.500;2,5", "line 2.*thousands.*'1.000'"),
        ("speed", "a.csv", "time,speed\n0,1\n1,1", "does not state its unit"),
        ("speed", "a.csv", "0,1\n1,1", "header"),
        ("speed", "a.csv", "time,speed km/h\n", "two different times"),
        ("speed", "a.csv", "time,speed km/h\n0,1,5\n1,1,5", "semicolons"),
        ("speed", "a.csv", "time,speed km/h\n0,1\n100,1\n200,1", "may not be seconds"),
        ("speed", "a.csv", "time,speed km/h\n0,1\n2,1\n1,1\n3,1", "line 4"),
        ("speed", "a.csv", "time,vx m/s,vy m/s\n0,1,1\n1,1,1", "several speeds"),
        ("speed", "a.gpx", '<!DOCTYPE gpx [<!ENTITY a "b">]>' + gpx(5), "DOCTYPE"),
        ("speed", "a.gpx", gpx(5)[:-20], "cannot be read as GPX"),
        ("speed", "a.gpx", '<gpx><trkpt lat="1" lon="1"/></gpx>', "with times"),
    ],
    ids=range(20),
)
def test_bad_logs_are_refused(clip, option, name, text, words):
    with pytest.raises(UserError, match=words):
        followed(clip, option, text, name)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """One camera and its depth. Each pose topic has a speed of its own."""
    store, path = get_typestore(Stores.LATEST), tmp_path_factory.mktemp("bag") / "robot"

    def make(name, *values):
        return next(kind for key, kind in store.types.items() if key.endswith(f"/msg/{name}"))(*values)

    def messages(t):
        def header(frame=""):
            return make("Header", make("Time", NOON_S + t, 0), frame)

        def pose(speed):
            return make("Pose", make("Point", speed * t, 0.0, 0.0), make("Quaternion", 0.0, 0.0, 0.0, 1.0))

        def link(parent, child, speed):
            transform = make("Transform", make("Vector3", speed * t, 0.0, 0.0), pose(0).orientation)
            return make("TransformStamped", header(parent), child, transform)

        def unsure(speed):
            return make("PoseWithCovariance", pose(speed), np.zeros(36))

        twist = make("TwistWithCovariance", make("Twist", *[make("Vector3", 0.0, 0.0, 0.0)] * 2), np.zeros(36))
        links = [link("map", "odom", 9), link("odom", "base_link", 5), link("base_link", "arm", 6)]
        return {
            "/camera/image_raw": make("Image", header(), 64, 64, "mono8", 0, 64, np.zeros(4096, np.uint8)),
            "/camera/depth/image_raw": make("Image", header(), 64, 64, "16UC1", 0, 128, np.zeros(8192, np.uint8)),
            "/odom": make("Odometry", header("odom"), "base_link", unsure(1), twist),
            "/orb_slam/pose": make("PoseStamped", header(), pose(2)),
            "/amcl_pose": make("PoseWithCovarianceStamped", header("map"), unsure(3)),
            "/vicon": link("world", "robot", 4),
            "/tf": make("TFMessage", links),
        }

    with rosbag2.Writer(path, version=8) as writer:
        topics = {
            name: writer.add_connection(name, one.__msgtype__, typestore=store) for name, one in messages(0).items()
        }
        for t in range(3):
            for name, one in messages(t).items():
                writer.write(topics[name], (NOON_S + t) * 10**9, store.serialize_cdr(one, one.__msgtype__))
    return path


def test_a_bags_poses(bag, tmp_path):
    speeds = {None: 1, "odom": 1, "/orb_slam/pose": 2, "/amcl_pose": 3, "/vicon": 4, "/tf": 5, "/tf:arm": 6}
    for topic, speed in speeds.items():
        (recording,) = open_recordings(Source(data=bag, poses=topic).relative_to(tmp_path))
        assert recording.travels[0].at(recording.times_s)[0][:, 0].tolist() == [0, speed, 2 * speed]
    with pytest.raises(UserError, match="/amcl_pose, /odom"):
        followed(bag, poses="/other/odom")
    with pytest.raises(UserError, match="does not overlap"):
        followed(bag, poses="/odom", time_offset=100)
