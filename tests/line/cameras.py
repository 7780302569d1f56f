"""One simulated camera of each type, with the settings of its `source` and the `level` of its pictures."""

import base64
import itertools
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import psutil
import pytest
from handmade import SIZE_HW, picture
from line.rig import GOOD, Server, free_port, image, program

PASSWORD = "hunter2secret"
MEDIAMTX = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: camera, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}
paths:
  live:
"""


class Simulated:
    level, frozen = GOOD, False

    def seeds(self, done):
        """One for each picture's noise, 25 times a second."""
        for index in itertools.takewhile(lambda _: not done.wait(0.04), itertools.count()):
            yield 0 if self.frozen else index


class Rtsp(Simulated):
    """Publishes lossless H.264 to mediamtx, and connects again whenever that is back."""

    def __init__(self, folder, cleanup):
        port, self._done = free_port(), threading.Event()
        (folder / "mediamtx.yml").write_text(MEDIAMTX.format(port=port, password=PASSWORD))
        self._server = server = Server([program("mediamtx"), "mediamtx.yml"], port, folder)
        assert {each.laddr for each in psutil.Process(server.popen.pid).net_connections()} == {("127.0.0.1", port)}
        self.source = {"address": f"rtsp://camera:{PASSWORD}@127.0.0.1:{port}/live"}
        publisher = threading.Thread(target=self._publish)
        publisher.start()
        for step in (publisher.join, server.stop, self._done.set):
            cleanup.callback(step)

    def _publish(self):
        url = self.source["address"]
        while not self._done.wait(0.1):
            with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as out:
                stream = out.add_stream("libx264", 25, {"tune": "zerolatency", "qp": "0", "g": "5"})
                stream.height, stream.width = SIZE_HW
                for index, seed in enumerate(self.seeds(self._done)):
                    frame = av.VideoFrame.from_ndarray(picture(GOOD, seed=seed), "gray")
                    frame.pts = index
                    out.mux(stream.encode(frame))

    def unplug(self):
        self._server.stop()

    def plug_in(self):
        self._server.start()


class Mjpeg(Simulated):
    """`reply` may be replaced, and `requests` holds the path of each."""

    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {length}\r\n\r\n"

    def __init__(self, _folder, cleanup):
        camera, self._unplugged, self.requests = self, threading.Event(), []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                camera.requests.append(self.path)
                if self.headers["Authorization"] != "Basic " + base64.b64encode(f"camera:{PASSWORD}".encode()).decode():
                    self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n')
                    return
                with suppress(OSError):
                    for data in camera.reply():
                        self.wfile.write(data)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        self.source = {"address": f"http://camera:{PASSWORD}@127.0.0.1:{server.server_port}/video"}
        for step in (server.server_close, server.shutdown, self.unplug):
            cleanup.callback(step)

    def pictures(self):
        return (image(GOOD, ".jpg", seed=seed) for seed in self.seeds(self._unplugged))

    def reply(self):
        yield b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
        for data in self.pictures():
            yield self.head.replace(b"{length}", b"%d" % len(data)) + data + b"\r\n"

    def unplug(self):
        self._unplugged.set()

    def plug_in(self):
        self._unplugged.clear()


class Usb(Simulated):
    """Stands in for OpenCV's capture, since there is no virtual USB camera."""

    def __init__(self, _folder, cleanup):
        self.source, self._unplugged = {"address": "usb:63"}, threading.Event()
        cleanup.enter_context(pytest.MonkeyPatch.context()).setattr(cv2, "VideoCapture", self._open)

    def _open(self, _index):
        self._seeds = self.seeds(self._unplugged)
        return self

    def isOpened(self):
        return not self._unplugged.is_set()

    def read(self):
        seed = next(self._seeds, None)
        return (False, None) if seed is None else (True, cv2.cvtColor(picture(GOOD, seed=seed), cv2.COLOR_GRAY2BGR))

    def set(self, *_):
        pass

    release = set

    def unplug(self):
        self._unplugged.set()

    def plug_in(self):
        self._unplugged.clear()


class Virtual:
    """A driver's own virtual camera. It has no cable to pull, so the driver's error is raised in its place."""

    def __init__(self, driver, error, cleanup):
        self._is_unplugged, patch = False, cleanup.enter_context(pytest.MonkeyPatch.context())

        def failing(method):
            def call(source):
                if self._is_unplugged:
                    raise error
                return method(source)

            return call

        for name in ("grab", "configure"):
            patch.setattr(driver, name, failing(getattr(driver, name)))

    def unplug(self):
        self._is_unplugged = True

    def plug_in(self):
        self._is_unplugged = False


class Basler(Virtual):
    """pylon's emulator, which plays the files in `pictures`."""

    level = GOOD

    def __init__(self, folder, cleanup):
        genicam = pytest.importorskip("pypylon.genicam")
        from linelens.line.sources.basler import Basler as Driver

        super().__init__(Driver, genicam.RuntimeException("Device removed"), cleanup)
        self.pictures = folder / "pictures"
        self.pictures.mkdir()
        (self.pictures / "0.png").write_bytes(image(GOOD))
        features = {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": str(self.pictures)}
        features |= {"Height": SIZE_HW[0], "Width": SIZE_HW[1]}
        self.source = {"address": "basler-emulator", "rate": 25, "features": features}


class Genicam(Virtual):
    """One of the three cameras of viky.cti, which show a small ball on white and use no network."""

    level = 255

    def __init__(self, _folder, cleanup):
        gentl = pytest.importorskip("genicam.gentl")
        from linelens.line.sources.genicam import Genicam as Driver

        super().__init__(Driver, gentl.IoException("Device removed"), cleanup)
        features = {"PixelFormat": "Mono8", "Height": 200, "Width": 300, "BouncingBallSize": 2}
        cti = str(Path(gentl.__file__).with_name("viky.cti"))
        self.source = {"address": "genicam:0", "cti": cti, "rate": 10, "features": features}


CAMERAS = {"Rtsp": Rtsp, "Mjpeg": Mjpeg, "Usb": Usb, "Basler": Basler, "Genicam": Genicam}
