from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from helpers import write_video
from PIL import Image, ImageOps

from fusedepth.errors import UserError
from fusedepth.media.images import decode_image, encode_image, images_in
from fusedepth.media.messages import rgb_from_message
from fusedepth.media.video import is_video
from fusedepth.recordings.tracks import VideoTrack

COLOURS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [200, 200, 40]]], np.uint8)
PICTURE = COLOURS.repeat(16, 0).repeat(32, 1)


def assert_shows(pixels, expected=PICTURE):
    assert pixels.shape == expected.shape
    assert np.quantile(np.abs(pixels.astype(int) - expected), 0.8) <= 6


def frames_of(path):
    track = VideoTrack(path)
    return [load() for load in track.read(range(len(track.times_s)))]


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("aspect", [1, 2])
def test_video_is_read_as_a_player_shows_it(tmp_path, turns, is_mirrored, aspect):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("h264", 10, width=64 // aspect, height=32)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(90 * turns, hflip=is_mirrored)
        frame = av.VideoFrame.from_ndarray(PICTURE[:, ::aspect].copy(), format="rgb24")
        container.mux(stream.encode(frame) + stream.encode())
    assert_shows(frames_of(tmp_path / "a.mp4")[0], np.rot90(PICTURE, turns)[:, :: -1 if is_mirrored else 1])


def numbers_of(frames):
    return [round(frame.mean() / 4) for frame in frames]


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "h264"), ("a.H265", "hevc"), ("a.hevc", "hevc")])
def test_bare_streams(tmp_path, name, codec):
    path = tmp_path / name
    write_video(path, (np.full((64, 64, 3), 4 * number, np.uint8) for number in range(60)), codec=codec)
    assert is_video(path)
    assert numbers_of(frames_of(path)) == list(range(60))
    assert VideoTrack(path).times_s[10] == pytest.approx(1)


def test_a_bare_stream_cut_between_key_frames(tmp_path):
    write_video(tmp_path / "a.h264", (np.full((64, 64, 3), 4 * number, np.uint8) for number in range(60)))
    with av.open(tmp_path / "a.h264") as container:
        packets = [(packet.is_keyframe, bytes(packet)) for packet in container.demux() if packet.size][3:]
    (tmp_path / "b.h264").write_bytes(b"".join(content for _, content in packets))
    first = 3 + [is_key for is_key, _ in packets].index(True)
    assert numbers_of(frames_of(tmp_path / "b.h264")) == list(range(first, 60))


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("part_header", [b"", b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n"])
def test_jpegs_in_a_row(tmp_path, count, part_header):
    jpegs = [encode_image(np.full((32, 32, 3), 4 * number, np.uint8), ".jpg") for number in range(count)]
    (tmp_path / "a.mjpeg").write_bytes(b"".join(part_header + jpeg for jpeg in jpegs).lstrip())
    assert numbers_of(frames_of(tmp_path / "a.mjpeg")) == list(range(count))


def field_coded_stream(are_fields):
    """32x32 H.264 of uncompressed macroblocks, since x264 cannot write fields. Frame n has a grey of 4n."""

    def golomb(*values):
        return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)

    def padded(bits):
        return bits + "0" * (-len(bits) % 8)

    def unit(header, bits):
        bits = padded(bits + "1")
        return b"\0\0\0\1" + bytes([header]) + int(bits, 2).to_bytes(len(bits) // 8)

    scaling_lists = "1" + golomb(3, 20) + "1" + golomb(*[0] * 16) + "000000"
    profile = f"{100:08b}{30:016b}" + golomb(0, 1, 0, 0) + "01" + scaling_lists
    timing = "1" + "0000" + "1" + f"{0x10101:032b}{50 * 0x10101:032b}" + "1" + "0000"
    stream = unit(0x67, profile + golomb(0, 2, 1) + "0" + golomb(1, 0) + "0010" + timing)
    stream += unit(0x68, golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "000")
    for number, is_field in enumerate(are_fields):
        samples = f"{round(16 + 4 * number * 219 / 255):08b}" * 256 + f"{128:08b}" * 128
        for part, structure in enumerate(["10", "11"] if is_field else ["0"]):
            is_key = number % 10 == part == 0
            marking = golomb(number) + "00" if is_key else "0"
            bits = golomb(0, 7, 0) + f"{number % 10:04b}" + structure + marking + golomb(0)
            for _ in range(2 if is_field else 4):
                bits = padded(bits + golomb(25)) + samples
            stream += unit(0x65 if is_key else 0x61, bits)
    return stream


@pytest.mark.parametrize("suffix", [".h264", ".ts", ".mp4", ".mkv"])
@pytest.mark.parametrize("are_fields", [[True] * 40, [False, True, True, False] * 10])
def test_two_fields_are_one_frame(tmp_path, suffix, are_fields):
    bare, path = tmp_path / "a.h264", tmp_path / f"a{suffix}"
    bare.write_bytes(field_coded_stream(are_fields))
    ticks = [2 * number + part for number, is_field in enumerate(are_fields) for part in range(1 + is_field)]
    if path != bare:
        with av.open(bare) as source, av.open(path, "w") as container:
            stream = container.add_stream_from_template(source.streams.video[0])
            for tick, packet in zip(ticks, source.demux()):
                packet.stream, packet.time_base = stream, Fraction(1, 50)
                packet.pts, packet.dts, packet.duration = tick, tick, 1
                container.mux(packet)
    track = VideoTrack(path)
    assert track.times_s == pytest.approx(np.arange(40) / 25)
    assert numbers_of(frames_of(path)) == list(range(40))
    assert numbers_of(load() for load in track.read([2, 33])) == [2, 33]


@pytest.mark.parametrize("orientation", [1, 2, 6])
def test_heic_photos(tmp_path, orientation):
    photo = Image.fromarray(PICTURE)
    photo.getexif()[0x0112] = orientation
    photo.save(tmp_path / "a.HEIC", exif=photo.getexif().tobytes(), quality=90)
    (path,) = images_in(tmp_path)
    assert_shows(decode_image(path), np.asarray(ImageOps.exif_transpose(photo)))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UserError, match="truncated"):
        decode_image(path)


def mosaic(pattern):
    channels = np.tile(np.reshape(["rgb".index(letter) for letter in pattern], (2, 2)), (16, 32))
    return np.take_along_axis(PICTURE, channels[..., None], 2)[..., 0]


def message(encoding, *planes, is_bigendian=False):
    """Each row is padded by an eighth."""
    rows = [np.ascontiguousarray(plane).reshape(len(plane), -1).view(np.uint8) for plane in planes]
    rows = [np.pad(plane, ((0, 0), (0, plane.shape[1] // 8))) for plane in rows]
    data = np.concatenate([plane.ravel() for plane in rows])
    return SimpleNamespace(
        encoding=encoding, width=64, height=32, step=rows[0].shape[1], is_bigendian=is_bigendian, data=data
    )


BGRA = np.dstack([PICTURE[..., ::-1], PICTURE[..., 0]])
PATTERNS = ["rggb", "bggr", "gbrg", "grbg"]
STORED = {
    "rgb{}": PICTURE,
    "bgr{}": BGRA[..., :3],
    "{}UC3": BGRA[..., :3],
    "rgba{}": BGRA[..., [2, 1, 0, 3]],
    "bgra{}": BGRA,
    "{}UC4": BGRA,
    "mono{}": PICTURE[..., 0],
    "{}UC1": PICTURE[..., 0],
} | {f"bayer_{pattern}{{}}": mosaic(pattern) for pattern in PATTERNS}


@pytest.mark.parametrize("name", STORED)
def test_ros_encodings_at_each_depth(name):
    expected = PICTURE[..., [0, 0, 0]] if name in ("mono{}", "{}UC1") else PICTURE
    assert_shows(rgb_from_message(message(name.format(8), STORED[name]), ""), expected)
    for order in "<>":
        stored = (STORED[name].astype(int) * 16).astype(f"{order}u2")
        assert_shows(rgb_from_message(message(name.format(16), stored, is_bigendian=order == ">"), "") // 16, expected)


def test_ros_yuv_encodings():
    bt601 = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
    y, u, v = np.moveaxis(np.rint(PICTURE / 255 @ bt601.T + (16, 128, 128)).astype(np.uint8), 2, 0)
    uv, vu = np.dstack([u, v]), np.dstack([v, u])
    alternating = uv[:, ::2].reshape(y.shape)
    stored = {
        "uyvy yuv422": [np.dstack([alternating, y])],
        "yuyv yuv422_yuy2": [np.dstack([y, alternating])],
        "nv12": [y, uv[::2, ::2]],
        "nv21": [y, vu[::2, ::2]],
        "nv24": [y, uv],
    }
    for names, planes in stored.items():
        for name in names.split():
            assert_shows(rgb_from_message(message(name, *planes), ""))


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        *((f"bayer_{pattern}8; png compressed ", mosaic(pattern)) for pattern in PATTERNS),
        ("bayer_rggb8; png compressed bgr8", PICTURE),
        ("rgb8; png compressed bgr8", PICTURE),
        ("rgb8; png compressed rgb8", cv2.cvtColor(PICTURE, cv2.COLOR_RGB2BGR)),
        ("png", PICTURE),
    ],
)
def test_compressed_ros_images(text, stored):
    data = np.frombuffer(encode_image(stored, ".png"), np.uint8)
    assert_shows(rgb_from_message(SimpleNamespace(format=text, data=data), ""))


@pytest.mark.parametrize(
    ("encoding", "words"), [("32FC1", "not a camera's"), ("rgb8", "truncated"), ("nv12", "truncated")]
)
def test_ros_images_that_are_no_pictures(encoding, words):
    with pytest.raises(UserError, match=words):
        rgb_from_message(message(encoding, PICTURE[..., 0]), "")
