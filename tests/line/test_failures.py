"""Crashes, a full disk and a broker outage: no false pass, and no announced result lost."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest
from line.rig import BAD, FAULT, GOOD, PASS, Plc, Server, free_port, image, program, stored, until
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

MODBUS = "[modbus]\nport = 0\n[plc]\ndeadline_ms = 60000\n"


def test_kill_9_loses_no_announced_result_and_clears_the_plcs_pass(spawn, tmp_path):
    monitor, announced = spawn(config=MODBUS), []
    plc = Plc(monitor.port("Modbus"))
    plc.trigger(7)
    monitor.web.predict(GOOD)
    assert plc.wait("valid").verdict == PASS

    def upload(level):
        with suppress(httpx.TransportError):
            while True:
                announced.append(monitor.web.predict(level))

    with ThreadPoolExecutor() as pool:
        uploads = [pool.submit(upload, level) for level in (GOOD, BAD, GOOD, BAD)]
        until(lambda: len(announced) > 100)
        monitor.popen.kill()
    assert not any(done.exception() for done in uploads)
    monitor = spawn(config=MODBUS)
    kept = {record["result_id"]: record for record in monitor.web.results()}
    assert all(kept[answer["result_id"]] == answer for answer in announced)
    assert not any(Plc(monitor.port("Modbus")).wait("ready")[4:])
    assert stored(tmp_path / "history", "PRAGMA integrity_check") == [("ok",)]


def test_kill_9_leaves_each_file_of_a_hot_folder_judged_exactly_once(spawn, folder):
    for index in range(600):
        (folder / f"{index}.png").write_bytes(image(GOOD))
    monitor = spawn(folder, config="[source]\nqueue_mb = 0.002")
    monitor.web.at_least(1)
    monitor.kill()
    monitor = spawn(folder)
    (folder / "last.png").write_bytes(image(BAD))
    records = until(
        lambda: "reject" in {record["verdict"] for record in monitor.web.results()} and monitor.web.results()
    )
    assert sorted(record["file"] for record in records if record["file"]) == sorted(map(str, folder.iterdir()))


@pytest.mark.skipif(sys.platform != "linux", reason="limits the file size of another process")
def test_on_a_full_disk_ready_drops_and_nothing_passes_until_there_is_room(spawn, folder):
    monitor = spawn(folder, config=MODBUS + "[source]\ntimeout_s = 60")
    plc, process = Plc(monitor.port("Modbus")), psutil.Process(monitor.popen.pid)
    plc.wait("ready")
    before = monitor.web.predict(GOOD)
    plc.trigger(1)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))  # every write to a file now fails
    (folder / "part.png").write_bytes(image(GOOD))
    until(lambda: "history" in monitor.web.health()["reason"])
    refused = monitor.web.post("/predict", content=image(GOOD))
    assert (refused.status_code, refused.json()["verdict"]) == (503, "fault")
    assert plc.collect().verdict == FAULT
    assert not plc.read().ready
    plc.trigger(2)
    assert plc.collect().verdict == FAULT
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    plc.wait("ready")
    first, second = monitor.web.at_least(2)
    assert (first, second["file"], second["verdict"]) == (before, str(folder / "part.png"), "pass")
    assert monitor.stop() == 0


@pytest.fixture
def broker(tmp_path, cleanup):
    """mosquitto, with `messages` from a subscriber whose session outlasts the broker's restarts."""
    port = free_port()
    settings = (
        f"listener {port} 127.0.0.1\nallow_anonymous true\npersistence true\nuser {psutil.Process().username()}\n"
    )
    (tmp_path / "mosquitto.conf").write_text(settings)
    server = Server([program("mosquitto"), "-c", "mosquitto.conf"], port, tmp_path)
    cleanup.callback(server.stop)
    server.messages, subscribed = [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2, "test", clean_session=False)
    client.reconnect_delay_set(1, 1)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, message: server.messages.append(message)
    client.connect("127.0.0.1", port)
    client.subscribe("linelens/#", qos=1)
    client.loop_start()
    cleanup.callback(client.loop_stop)
    cleanup.callback(client.disconnect)
    assert subscribed.wait(60)
    return server


def published(broker):
    results = [json.loads(message.payload) for message in broker.messages[:] if message.topic == "linelens/results"]
    return list({result["result_id"]: result for result in results}.values())


def test_mqtt_catches_up_after_a_broker_outage_and_a_crash(broker, spawn):
    config = f"[mqtt]\nport = {broker.port}"
    monitor = spawn(config=config)
    answers = [monitor.web.predict(GOOD, "first")]
    assert until(lambda: published(broker)) == answers
    for crashes in (False, True):
        broker.stop()
        answers += [monitor.web.predict(level) for level in (GOOD, BAD) * 10]
        until(lambda: "mqtt" in monitor.web.health()["alarms"])  # noqa: B023
        if crashes:
            monitor.kill()
            monitor = spawn(config=config)
        broker.start()
        until(lambda: len(published(broker)) == len(answers))  # noqa: B023
        assert published(broker) == answers
    assert {message.qos for message in broker.messages} == {1}
    monitor.kill()
    until(lambda: broker.messages[-1].payload == b"offline")


def test_mqtt_can_carry_parts_alone(broker, start):
    line = start(mqtt={"port": broker.port, "publish": "parts"}, modbus={})
    line.web.predict(BAD)
    line.plc.trigger(3)
    part = line.web.predict(GOOD)
    assert until(lambda: published(broker)) == [part]
