"""Network cameras on the loopback address, for tests and benchmarks. Needs no PyTorch."""

import base64
import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Event, Thread
from urllib.parse import quote

import av

from fusedepth.media.images import encode_image

PASSWORD = "hunter2@x"
LOGIN = f"robot:{quote(PASSWORD)}"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ticks(rate_hz, stopped):
    start_s = time.monotonic()
    for index in count():
        if stopped.wait(start_s + index / rate_hz - time.monotonic()):
            return
        yield index


@contextmanager
def http_camera(frame_at, port=0, rate_hz=30, file=b"", tls=None):
    """Yields its host and port. /file has `file`, and any other path is Motion JPEG."""
    stopped = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(f"robot:{PASSWORD}".encode()).decode():
                return self.answer(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
            with suppress(OSError):
                if self.path == "/file":
                    self.answer(200, {"Content-Length": len(file)})
                    return self.wfile.write(file)
                self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=next"})
                for index in ticks(rate_hz, stopped):
                    frame = frame_at(index)
                    jpeg = frame if isinstance(frame, bytes) else encode_image(frame, ".jpg")
                    head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")

        def answer(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            stopped.set()
            server.shutdown()


@contextmanager
def rtsp_camera(frame_at, folder, port, rate_hz=30):
    """mediamtx, with H.264 published at /front."""
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [
            {"user": "robot", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        ],
        "paths": {"front": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    stopped, ready = Event(), Event()

    def publish():
        url = f"rtsp://{LOGIN}@127.0.0.1:{port}/front"
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as container:
            stream = container.add_stream("h264", rate_hz, {"preset": "ultrafast", "tune": "zerolatency", "g": "10"})
            stream.codec_context.height, stream.codec_context.width = frame_at(0).shape[:2]
            for index in ticks(rate_hz, stopped):
                frame = av.VideoFrame.from_ndarray(frame_at(index), format="rgb24")
                frame.pts, frame.time_base = index, Fraction(1, rate_hz)
                container.mux(stream.encode(frame))
                ready.set()

    publisher = Thread(target=publish, daemon=True)
    with subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("[RTSP]" in line for line in server.stdout), "mediamtx did not start"
            publisher.start()
            assert ready.wait(30)
            yield f"127.0.0.1:{port}"
        finally:
            stopped.set()
            server.kill()
