"""What every camera type must do, then what is particular to the network cameras."""

import json
import socketserver
import threading
import time

import pytest
from line.cameras import CAMERAS, PASSWORD, Mjpeg
from line.rig import BAD, FAULT, GOOD, REJECT, image, until

from linelens.line.sources import CAMERA_TYPES

every_type = pytest.mark.parametrize("camera", [kind.where.split(".")[1] for kind in CAMERA_TYPES], indirect=True)


@pytest.fixture
def camera(request, tmp_path, cleanup):
    return CAMERAS[request.param](tmp_path, cleanup)


@pytest.fixture
def mjpeg(tmp_path, cleanup):
    return Mjpeg(tmp_path, cleanup)


def is_judging(web):
    return web.health()["ready"] and (records := web.results()) and records[-1]["verdict"] != "fault"


def first_problem(line):
    return line.web.at_least(1, "event")[0]["reason"]


def inspect(plc, part):
    plc.trigger(part)
    return plc.collect()


@every_type
def test_a_camera_serves_triggers_and_welds_with_its_own_pixels(camera, start):
    line = start(source=camera.source, modbus={})
    line.plc.wait("ready")
    state = inspect(line.plc, 1)
    assert (state.part_id, state.level) == (1, pytest.approx(camera.level, abs=2))
    line.plc.wait("ready")
    line.plc.open_gate(2)
    until(lambda: sum(record["part_id"] == "2" for record in line.web.results("frame")) > 15)
    line.plc.write(3, 0)
    assert line.plc.collect().level == pytest.approx(camera.level, abs=2)
    assert line.web.health()["frames"]["dropped"] == 0


@every_type
def test_a_lost_camera_is_one_fault_and_fails_triggers_until_it_is_back(camera, start):
    line = start(source=camera.source, modbus={})
    until(lambda: is_judging(line.web))
    before = len(line.web.results("event"))
    camera.unplug()
    line.web.at_least(before + 1, "event")
    assert "lost the source" in line.web.health()["alarms"]["source"]
    assert (line.web.get("/health").status_code, line.plc.read().ready) == (503, 0)
    assert inspect(line.plc, 1).verdict == FAULT
    camera.plug_in()
    line.plc.wait("ready")
    assert inspect(line.plc, 2).level == pytest.approx(camera.level, abs=2)
    assert len(line.web.results("event")) == before + 1


@every_type
def test_a_camera_that_is_absent_at_the_start_is_awaited(camera, start):
    camera.unplug()
    line = start(source=camera.source)
    assert "lost the source" in first_problem(line)
    assert line.web.get("/health").status_code == 503
    camera.plug_in()
    until(lambda: is_judging(line.web))


@pytest.mark.parametrize("camera", ["Rtsp", "Mjpeg", "Usb"], indirect=True)
def test_a_frozen_picture_is_a_fault_and_is_not_judged_again(camera, start):
    camera.frozen = True
    web = start(source=camera.source | {"timeout_s": 2}).web
    until(lambda: web.results("frame") and web.results()[-1]["verdict"] == "fault")
    assert len(web.results("frame")) == 1
    camera.frozen = False
    until(lambda: is_judging(web))


@pytest.mark.parametrize("camera", ["Rtsp", "Mjpeg"], indirect=True)
def test_a_password_is_never_shown(camera, spawn, tmp_path):
    monitor = spawn(config=f"[source]\naddress = {json.dumps(camera.source['address'])}\ntimeout_s = 20")
    until(lambda: is_judging(monitor.web))
    camera.unplug()
    until(lambda: monitor.web.results()[-1]["verdict"] == "fault")
    shown = [monitor.web.get(path).text for path in ("/api/status", "/health", "/metrics", "/api/results.csv")]
    monitor.stop()
    shown += [path.read_text("latin-1") for path in (tmp_path / "history").glob("history.*")]
    assert not any(PASSWORD in text for text in [*shown, monitor.said])


def test_an_rtsp_camera_may_give_its_name_in_latin_1(start, cleanup):
    description = "v=0\r\ns=Kamera Süd\r\ni=Größe\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n".encode("latin-1")

    class Camera(socketserver.StreamRequestHandler):
        def handle(self):
            while request := b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")):
                body = description if request.startswith(b"DESCRIBE") else b""
                number = request.partition(b"CSeq: ")[2].split()[0]
                self.wfile.write(
                    b"RTSP/1.0 200 OK\r\nCSeq: %b\r\nSession: 1\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n"
                    b"Content-Length: %d\r\n\r\n%b" % (number, len(body), body)
                )
                if request.startswith(b"PLAY"):
                    return

    server = cleanup.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Camera))
    threading.Thread(target=server.handle_request, daemon=True).start()
    assert "the stream ended" in first_problem(start(f"rtsp://127.0.0.1:{server.server_address[1]}/live"))


def test_a_missing_usb_camera_is_named(start):
    assert "no such camera" in first_problem(start("usb:63"))


@pytest.mark.parametrize(
    "head",
    [
        b"--frame\r\nContent-Type: image/jpeg\r\n\r\n",
        b"\r\n--frame\r\ncontent-type:image/jpeg\r\ncontent-length:  {length}\r\nX-Name: S\xfcd\r\n\r\n",
        b"--frame\nContent-Length: {length}\nContent-Type: image/jpeg\n\n",
    ],
)
def test_motion_jpeg_is_read_as_cameras_write_it(mjpeg, start, head):
    mjpeg.head = head
    records = start(source=mjpeg.source).web.at_least(5)[:5]
    assert [record["level"] for record in records] == pytest.approx([GOOD] * 5, abs=2)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (b"HTTP/1.0 200 OK\r\nContent-Type: image/jpeg\r\n\r\n" + image(GOOD, ".jpg"), "not a video stream"),
        (b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<html>Log in</html>", "not a video stream"),
        (b"HTTP/1.0 404 Not Found\r\n\r\n", "404"),
        (b"HTTP/1.0 302 Found\r\nLocation: /elsewhere\r\n\r\n", "lost the source"),
    ],
    ids=["still", "page", "missing", "redirect"],
)
def test_an_address_that_is_no_motion_jpeg_is_a_fault(mjpeg, start, reply, problem):
    mjpeg.reply = lambda: [reply]
    line = start(source=mjpeg.source)
    assert problem in first_problem(line)
    assert (line.web.results("frame"), set(mjpeg.requests)) == ([], {"/video"})


def test_a_wrong_password_is_named(mjpeg, start):
    assert "401" in first_problem(start(mjpeg.source["address"].replace(PASSWORD, "wrong")))


def test_a_password_goes_to_no_proxy(mjpeg, start, monkeypatch, tmp_path, cleanup):
    proxy = Mjpeg(tmp_path, cleanup)
    monkeypatch.setenv("http_proxy", proxy.source["address"])
    monkeypatch.setenv("no_proxy", "")
    assert start(source=mjpeg.source).web.at_least(1)[0]["verdict"] == "pass"
    assert not proxy.requests


def test_a_damaged_jpeg_is_a_fault(mjpeg, start):
    sound = mjpeg.pictures
    mjpeg.pictures = lambda: (data if index != 10 else data[:-200] for index, data in enumerate(sound()))
    assert "damaged" in first_problem(start(source=mjpeg.source))


def test_jpegs_that_were_held_up_do_not_serve_a_later_trigger(mjpeg, start):
    sound, hold, released = mjpeg.pictures, threading.Event(), threading.Event()

    def pictures():
        for seed, data in enumerate(sound()):
            if hold.is_set() and not released.is_set():
                released.wait(60)
                yield from [image(GOOD, ".jpg", seed=1000 + old) for old in range(2)]
            yield image(BAD, ".jpg", seed=seed) if released.is_set() else data

    mjpeg.pictures = pictures
    line = start(source=mjpeg.source | {"delay_ms": 0}, modbus={})
    line.web.at_least(10)
    hold.set()
    until(lambda: time.perf_counter() - line.monitor.sources[0]._fresh > 0.5)
    line.plc.trigger(1)
    released.set()
    assert line.plc.collect().verdict == REJECT
