import csv
import os
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
import traceback
from itertools import islice
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from helpers import median_gap, read_video, write_video
from servers import LOGIN, PASSWORD, free_port, http_camera, rtsp_camera

import fusedepth
from fusedepth import UserError
from fusedepth.media.addresses import address_of
from fusedepth.media.images import decode_image, images_in

needs_mediamtx = pytest.mark.skipif(not shutil.which("mediamtx"), reason="mediamtx is not on the path")


@pytest.fixture(scope="module")
def model(trained):
    return fusedepth.load(trained, precision="float32")


@pytest.fixture(scope="module")
def frames(scenes):
    return [decode_image(path) for path in images_in(scenes / "test/images")[:4]]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("fusedepth.media.feed.RETRY_S", 0.05)


def has_secret(text):
    return "hunter2" in text


def test_an_iterable_is_read_no_further_than_asked(model, frames):
    source, before_s = iter(frames), time.time()
    seen = next(model.stream(source))
    assert np.array_equal(seen.depth_m, model.predict(frames[0])) and before_s <= seen.time_s <= time.time()
    assert len(list(source)) == 3


def test_a_video_and_a_folder_give_every_frame(model, frames, scenes, tmp_path):
    write_video(tmp_path / "clip.mp4", frames, [0, 0.1, 0.5, 0.6])
    stream = model.stream(tmp_path / "clip.mp4")
    seen = list(stream)
    assert [one.time_s for one in seen] == pytest.approx([0, 0.1, 0.5, 0.6])
    assert all(median_gap(one.depth_m, model.predict(frame)) < 0.05 for one, frame in zip(seen, frames))
    assert (stream.frames, stream.dropped) == (4, 0)
    assert len(list(model.stream(scenes / "test/images"))) == 16


def test_a_video_that_was_cut_short_gives_all_that_it_has_and_then_raises(model, frames, tmp_path):
    write_video(path := tmp_path / "clip.mkv", frames, [0, 1, 2, 9])
    os.truncate(path, path.read_bytes().rindex(b"\x1f\x43\xb6\x75"))  # its last cluster
    stream = model.stream(path)
    with pytest.raises(UserError, match="cut short"):
        list(stream)
    assert stream.frames == len(read_video(path)) > 0


def test_mistakes_are_named_in_pythons_words(model, frames, scenes):
    for source, options, words in (
        ("none.mp4", {}, "no such file"),
        (frames[0], {}, "not one image"),
        (frames, {"topic": "/a"}, "topic= applies only to a bag"),
        ([frames[0][::2, ::2]], {}, "resized=True"),
        ("camera:front", {}, "camera:0"),
        ("camera:917", {}, "no such camera"),
        ("ftp://127.0.0.1/a", {}, "scheme"),
    ):
        with pytest.raises(UserError, match=words):
            list(model.stream(source, **options))


def test_a_slow_reader_gets_the_newest_frame_and_a_count_of_the_rest(model, frames):
    is_busy, has_sent, is_done = (threading.Event() for _ in range(3))

    def camera():
        yield frames[0]
        is_busy.wait()
        yield from frames[1:]
        has_sent.set()
        is_done.wait()
        raise ValueError("the caller's own")

    stream = model.stream(camera(), live=True)
    next(stream)
    is_busy.set()
    has_sent.wait()
    assert np.array_equal(next(stream).image, frames[3]) and (stream.frames, stream.dropped) == (2, 2)
    is_done.set()
    with pytest.raises(ValueError, match="own"):
        next(stream)


def test_a_local_camera_is_asked_for_the_training_size_and_freed(model, frames, monkeypatch):
    asked, freed = {}, threading.Event()

    class Capture:
        def __init__(self, index):
            self.isOpened, self.set, self.release = lambda: index == 2, asked.__setitem__, freed.set

        def read(self):
            time.sleep(0.005)
            return True, frames[0][..., ::-1].copy()

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    for name, size in (("camera:2", (320, 96)), ("camera:2:1280x720", (1280, 720))):
        freed.clear()
        for seen in model.stream(name):
            assert np.array_equal(seen.image, frames[0])
            break
        assert freed.wait(10) and (asked[cv2.CAP_PROP_FRAME_WIDTH], asked[cv2.CAP_PROP_FRAME_HEIGHT]) == size


@pytest.mark.parametrize("scheme", ["http", pytest.param("rtsp", marks=needs_mediamtx)])
def test_a_url_is_followed_across_a_break(model, frames, tmp_path, scheme):
    port, heard = free_port(), []

    def serve(frame):
        return http_camera(lambda _: frame, port) if scheme == "http" else rtsp_camera(lambda _: frame, tmp_path, port)

    def shows(seen, frame):
        return np.abs(seen.image.astype(int) - frame).mean() < 8

    with model.stream(f"{scheme}://{LOGIN}@127.0.0.1:{port}/front", progress=heard.append) as stream:
        with serve(frames[0]):
            assert all(shows(seen, frames[0]) for seen in islice(stream, 3))
            with pytest.raises(UserError, match="401") as refusal:
                next(model.stream(f"{scheme}://robot:hunter22@127.0.0.1:{port}/front"))
        with serve(frames[1]):
            assert any(shows(seen, frames[1]) for seen in islice(stream, 30))
            stream.close()
    assert stream.breaks == 1 and stream.rate_hz > 0
    assert [("lost" in one.text, "back" in one.text) for one in heard] == [(True, False), (False, True)]
    assert not has_secret(f"{heard} {refusal.value} {refusal.value.__context__!r} {stream}")


def test_a_stream_gives_up_when_asked_to(model, frames):
    with http_camera(lambda _: frames[0]) as host:
        stream = model.stream(f"http://{LOGIN}@{host}/", timeout_s=0.1)
        next(stream)
    with pytest.raises(UserError, match="not back within"):
        list(stream)


def test_a_decoder_that_falls_behind_skips_ahead(model, frames, monkeypatch):
    from fusedepth.media.feed import Feed

    offer, sent = Feed.offer, []

    def slowly(feed, frame):
        wanted = len(sent) + 10
        while len(sent) < wanted and not feed.stopped.wait(0.005):
            pass
        offer(feed, frame)

    monkeypatch.setattr(Feed, "offer", slowly)
    with http_camera(lambda index: sent.append(index) or np.full_like(frames[0], index % 256), rate_hz=50) as host:
        levels = [int(seen.image[0, 0, 0]) for seen in islice(model.stream(f"http://{LOGIN}@{host}/"), 5)]
    assert levels[-1] - levels[0] > 10


def test_a_file_behind_a_url_gives_every_frame_and_ends(model, frames, tmp_path):
    write_video(tmp_path / "clip.mkv", frames * 5)
    with http_camera(None, file=(tmp_path / "clip.mkv").read_bytes()) as host:
        times_s = [seen.time_s for seen in model.stream(f"http://{LOGIN}@{host}/file")]
    assert times_s == pytest.approx(np.arange(20) / 10)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on the path")
def test_https_needs_a_trusted_certificate(model, frames, tmp_path, monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out own -subj /CN=localhost -addext"
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), names], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "own", tmp_path / "key")
    with http_camera(lambda _: frames[0], tls=tls) as host:
        with pytest.raises(UserError, match="cannot be opened"):
            next(model.stream(f"https://{LOGIN}@{host}/"))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own"))
        assert next(model.stream(f"https://{LOGIN}@{host}/")).is_familiar


@pytest.mark.parametrize(
    "form",
    [
        "rtsp://robot:hunter2@{}/front",
        "RTSP://robot:a@hunter2@{}",
        "rtsp://robot:hunter2/x@{}/front",
        "http://robot:12#hunter2@{}/",
        "http://{}/video.cgi?user=robot&pwd=hunter2",
        "rtsp://{}/user=robot_password=hunter2_channel=1",
    ],
)
def test_a_password_is_in_no_message_or_traceback(cli, model, trained, form):
    url = form.format(f"127.0.0.1:{free_port()}")
    with pytest.raises(UserError) as refusal:
        next(model.stream(url))
    assert not has_secret("".join(traceback.format_exception(refusal.value)))
    for words in (["predict", trained, url], ["predict", url, "a.png"], ["train", url], ["predict", trained, url, url]):
        outcome = cli(*words, "--out", "depth")
        assert outcome.code == 1 and not has_secret(outcome.out + outcome.err)


def test_a_url_keeps_its_login_for_the_camera_alone():
    address = address_of(f"rtsp://robot:{quote(PASSWORD)}@[::1]:8554/front?key=hunter2")
    assert (address.name, address.stem) == ("rtsp://[::1]:8554", "1-8554") and not has_secret(repr(address))


def test_predict_never_replaces_what_a_camera_saw(cli, trained, frames, tmp_path):
    with http_camera(lambda _: frames[0]) as host:
        for _ in range(2):
            said = cli("predict", trained, f"http://{LOGIN}@{host}/", "--out", "depth", "--seconds", 0.1).ok().err
    assert "a second" in said and "dropped" in said
    assert len(list(tmp_path.glob("depth/127.0.0.1-*.color.mp4"))) == 2
    cli("predict", trained, "depth", "--out", "depth").refused("no new images")
    cli("predict", trained, "depth", "--out", "more", "--seconds", 1).refused("--seconds")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_predict_leaves_whole_files_when_stopped(exported, model, frames, tmp_path, ending):
    with http_camera(lambda _: frames[0]) as host:
        command = "predict", exported, f"http://{LOGIN}@{host}/?key=hunter2", "--out", tmp_path
        process = subprocess.Popen(
            [sys.executable, "-m", "fusedepth", *command, "--format", "npy", "--format", "color"],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
        )
        while process.poll() is None and not list(tmp_path.glob("*.frames/000001.npy")):
            time.sleep(0.01)
        process.send_signal(ending)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "Traceback" not in said and not has_secret(said)
    maps = [np.load(path) for path in sorted(tmp_path.glob("*.frames/*"))]
    rows = list(csv.DictReader(next(tmp_path.glob("*.times.csv")).read_text().splitlines()))
    assert len(maps) == len(rows) == len(read_video(next(tmp_path.glob("*.mp4")))) >= 2
    assert median_gap(maps[-1], model.predict(frames[0])) < 0.05
    for path in tmp_path.rglob("*"):
        assert not has_secret(path.name) and "partial" not in path.name
        assert path.is_dir() or b"hunter2" not in path.read_bytes()
