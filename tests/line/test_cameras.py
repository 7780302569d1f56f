"""RTSP against mediamtx, and Basler against pylon's emulator."""

import itertools
import threading
from contextlib import suppress

import av
import psutil
import pytest
from handmade import SIZE_HW, picture
from line.rig import BAD, FAULT, GOOD, PASS, REJECT, Server, free_port, image, program, until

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


class Camera(threading.Thread):
    """Publishes lossless H.264, and connects again whenever the server is back."""

    def __init__(self, server):
        super().__init__()
        self.server, self.url = server, f"rtsp://camera:{PASSWORD}@127.0.0.1:{server.port}/live"
        self.frozen, self.done = False, threading.Event()

    def run(self):
        while not self.done.wait(0.1):
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as out:
                stream = out.add_stream("libx264", 25, {"tune": "zerolatency", "qp": "0", "g": "5"})
                stream.height, stream.width = SIZE_HW
                for index in itertools.takewhile(lambda _: not self.done.wait(0.04), itertools.count()):
                    frame = av.VideoFrame.from_ndarray(picture(GOOD, seed=0 if self.frozen else index), "gray")
                    frame.pts = index
                    out.mux(stream.encode(frame))


@pytest.fixture
def camera(tmp_path, cleanup):
    port = free_port()
    (tmp_path / "mediamtx.yml").write_text(MEDIAMTX.format(port=port, password=PASSWORD))
    server = Server([program("mediamtx"), "mediamtx.yml"], port, tmp_path)
    assert {each.laddr for each in psutil.Process(server.popen.pid).net_connections()} == {("127.0.0.1", port)}
    camera = Camera(server)
    camera.start()
    for step in (camera.join, server.stop, camera.done.set):
        cleanup.callback(step)
    return camera


def is_judging(web):
    return web.health()["ready"] and (records := web.results()) and records[-1]["verdict"] == "pass"


def test_a_lost_stream_is_a_fault_then_reconnects_and_never_shows_its_password(camera, spawn, tmp_path):
    monitor = spawn(camera.url, config="[source]\ntimeout_s = 20")
    until(lambda: is_judging(monitor.web))
    assert monitor.web.results("frame")[0]["level"] == pytest.approx(GOOD, abs=2)
    camera.server.stop()
    until(lambda: monitor.web.results()[-1]["verdict"] == "fault")
    assert "lost the source" in monitor.web.health()["alarms"]["source"]
    shown = [monitor.web.get(path).text for path in ("/api/status", "/health", "/metrics", "/api/results.csv")]
    camera.server.start()
    until(lambda: is_judging(monitor.web))
    monitor.stop()
    shown += [path.read_text("latin-1") for path in (tmp_path / "history").glob("history.*")]
    assert not any(PASSWORD in text for text in [*shown, monitor.said])


def test_a_frozen_picture_is_a_fault_and_is_not_judged_again(camera, start):
    camera.frozen = True
    web = start(camera.url, source={"timeout_s": 2}).web
    until(lambda: web.results("frame") and web.results()[-1]["verdict"] == "fault")
    assert len(web.results("frame")) == 1
    camera.frozen = False
    until(lambda: is_judging(web))


def test_a_missing_usb_camera_is_a_fault(start):
    web = start("usb:63").web
    assert "no such camera" in web.at_least(1)[0]["reason"]
    assert web.get("/health").status_code == 503


@pytest.fixture
def emulator(start, folder):
    pytest.importorskip("pypylon")
    for name, level in enumerate((GOOD, BAD)):
        (folder / f"{name}.png").write_bytes(image(level))
    features = {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": str(folder)}
    features |= {"Height": SIZE_HW[0], "Width": SIZE_HW[1]}

    def start_emulator(more=None, modbus=None, **source):
        sections = {"modbus": modbus} if modbus is not None else {}
        return start("basler-emulator", source={"features": features | (more or {}), **source}, **sections)

    return start_emulator


@pytest.mark.parametrize("pixel_format", ["Mono8", "RGB8Packed", "BayerRG8"])
def test_basler_runs_freely(emulator, pixel_format):
    records = emulator({"PixelFormat": pixel_format}, rate=30).web.at_least(4)[:4]
    assert [record["level"] for record in records] == pytest.approx([GOOD, BAD] * 2, abs=3)


def test_basler_takes_one_frame_per_trigger_and_a_failed_grab_is_a_fault(emulator):
    line = emulator(trigger="software", modbus={})

    def inspect(part):
        line.plc.wait("ready")
        line.plc.trigger(part)
        return line.plc.collect().verdict

    assert [inspect(1), inspect(2)] == [PASS, REJECT]
    line.monitor.source._camera.ForceFailedBufferCount.Value = 1
    line.monitor.source._camera.ForceFailedBuffer.Execute()
    assert inspect(3) == FAULT
    assert inspect(4) in (PASS, REJECT)
    assert [record["part_id"] for record in line.web.results()] == ["1", "2", "3", "4"]


def test_a_wrong_basler_feature_is_named(emulator):
    assert "cannot set Exposure to 5" in emulator({"Exposure": 5}).web.at_least(1)[0]["reason"]
