"""MQTT against mosquitto: outages, refusals, old brokers and the retained status."""

import json
import socket
import threading
from contextlib import suppress

import psutil
import pytest
from line.rig import BAD, GOOD, Server, free_port, program, until
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

UNSUPPORTED_VERSION = b"\x20\x02\x00\x01"


@pytest.fixture
def broker(tmp_path, cleanup):
    """mosquitto, with `messages` from a subscriber whose session outlasts the broker's restarts."""
    port = free_port()
    (tmp_path / "acl").write_text("topic readwrite #\n")
    (tmp_path / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\npersistence true\nacl_file acl\n"
        f"user {psutil.Process().username()}\n"
    )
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


def test_results_that_the_broker_forbids_wait_until_it_takes_them(broker, start, tmp_path):
    def permit(rules):
        broker.stop()
        (tmp_path / "acl").write_text(rules)
        broker.start()

    permit("topic read #\ntopic write other/#\n")
    line = start(mqtt={"port": broker.port})
    answers = [line.web.predict(GOOD) for _ in range(5)]
    until(lambda: "Not authorized; 5 results wait" in line.web.health()["alarms"].get("mqtt", ""))
    assert published(broker) == []
    permit("topic readwrite #\n")
    until(lambda: published(broker) == answers)
    until(lambda: "mqtt" not in line.web.health()["alarms"])


class Relay:
    """Stands before the broker. With `refusal`, it answers MQTT 5 as a 3.1.1 broker does."""

    def __init__(self, broker, cleanup, refusal=None):
        self.listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port, self.links = self.listener.getsockname()[1], []
        cleanup.callback(lambda: [end.close() for link in self.links for end in link])
        threading.Thread(target=self.accept, args=(broker, refusal), daemon=True).start()

    def accept(self, broker, refusal):
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                if refusal is not None and b"MQTT\x05" in near.recv(64, socket.MSG_PEEK):
                    with near:
                        near.recv(4096)
                        near.sendall(refusal)
                    continue
                self.links.append(link := (near, socket.create_connection(("127.0.0.1", broker.port))))
                for ends in (link, link[::-1]):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


@pytest.mark.parametrize("refusal", [UNSUPPORTED_VERSION, b""], ids=["says so", "hangs up"])
def test_a_broker_that_knows_only_mqtt_3_1_1_gets_the_results(broker, start, cleanup, refusal):
    line = start(mqtt={"port": Relay(broker, cleanup, refusal).port})
    answers = [line.web.predict(level) for level in (GOOD, BAD)]
    until(lambda: published(broker) == answers)


def test_the_status_is_online_after_a_blip_that_the_broker_notices_late(broker, start, cleanup):
    relay = Relay(broker, cleanup)
    line = start(mqtt={"port": relay.port})
    until(lambda: broker.messages)
    near, far = relay.links[0]
    near.shutdown(socket.SHUT_RDWR)
    until(lambda: len(relay.links) == 2 and not line.monitor.mqtt.problem)
    with suppress(OSError):
        far.shutdown(socket.SHUT_RDWR)
    answers = [line.web.predict(GOOD)]
    until(lambda: published(broker) == answers)
    assert [message.payload for message in broker.messages if message.topic == "linelens/status"][-1] == b"online"
