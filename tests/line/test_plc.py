"""The handshake, through real Modbus and OPC UA clients."""

import asyncio
import ipaddress
import os
import socket
import struct
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from asyncua import Client, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID
from handmade import picture, write_spot_model
from line.rig import BAD, FAULT, GOOD, PASS, REJECT, REVIEW, UNSURE, Plc, free_port, image, until

from linelens.core.errors import SettingsError
from linelens.line.plc.certificate import own_certificate


def test_each_trigger_gets_one_numbered_result_that_was_stored_first(start, folder):
    for name, level in enumerate((GOOD, BAD, UNSURE)):
        (folder / f"{name}.png").write_bytes(image(level))
    line = start(folder, source={"trigger": "software"}, modbus={})
    assert not any(line.plc.wait("ready")[4:])
    for number, (verdict, level) in enumerate(((PASS, GOOD), (REJECT, BAD), (REVIEW, UNSURE)), 1):
        line.plc.trigger(70_000 + number)
        state = line.plc.wait("valid")
        assert (state.verdict, state.number, state.part_id) == (verdict, number, 70_000 + number)
        assert (state.ready, state.busy, state.level, state.margin) == (0, 0, pytest.approx(level, abs=1), 5)
        assert [record["part_id"] for record in line.web.results()][number - 1 :] == [str(70_000 + number)]
        assert verdict == REVIEW or state.state == {PASS: 2, REJECT: 1}[verdict]
        line.plc.acknowledge()
        assert not any(line.plc.read()[4:])


def test_the_client_in_the_docs_accepts_a_good_part(start, folder):
    (folder / "part.png").write_bytes(image(GOOD))
    line, names = start(folder, source={"trigger": "software", "loop": True}, modbus={}), {}
    line.plc.wait("ready")
    page = (Path(__file__).parents[2] / "docs" / "plc.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0].replace("5020", str(line.ports["modbus"])), names)
    assert (names["accepted"], line.plc.read().ready) == (True, 1)


def test_a_trigger_without_a_frame_is_a_fault_at_its_deadline(start):
    line = start(modbus={}, plc={"deadline_ms": 50})
    line.web.predict(GOOD)
    line.plc.trigger(9)
    assert line.plc.wait("valid")[4:] == (1, FAULT, 1, 9, 0, 0, 0, 0)
    line.web.predict(GOOD)
    assert line.plc.read().verdict == FAULT
    assert ["deadline" in record["reason"] for record in line.web.results("part")] == [True]


def test_an_upload_for_another_part_does_not_serve_the_trigger(start):
    line = start(modbus={})
    line.plc.trigger(2)
    line.web.predict(GOOD, "1")
    line.web.predict(BAD, "2")
    assert line.plc.collect().verdict == REJECT


def test_a_plc_that_stops_acknowledging_never_reads_the_old_pass(start):
    line = start(modbus={})
    line.plc.trigger(1)
    line.web.predict(GOOD)
    assert line.plc.wait("valid").verdict == PASS
    for part in (2, 3):
        line.plc.trigger(part)
        assert line.plc.read().verdict != PASS
        line.web.predict(GOOD)
        state = line.plc.wait("valid")
        assert (state.verdict, state.part_id, state.overrun, state.ready) == (FAULT, part, 1, 0)
    assert "overrun" in line.web.health()["alarms"]["plc"]
    line.plc.acknowledge()
    assert line.plc.wait("ready").overrun == 0
    parts = [(record["part_id"], record["verdict"]) for record in line.web.results("part")]
    assert parts == [("1", "pass"), ("2", "fault"), ("3", "fault")]


def test_a_trigger_while_busy_faults_both_parts_and_a_held_trigger_counts_once(start):
    line = start(modbus={})
    line.plc.trigger(1)
    for _ in range(3):
        line.plc.write(0, 0, 2, 1)
    assert line.plc.wait("valid")[5:8] == (FAULT, 2, 2)
    assert [record["verdict"] for record in line.web.at_least(2)] == ["fault", "fault"]


def test_the_heartbeat_and_ready_stop_with_the_judging_loop(start, monkeypatch):
    monkeypatch.setattr("linelens.line.monitor._STALLED_S", 0.5)
    line = start(modbus={})
    line.plc.wait("heartbeat")
    with line.monitor.camera().inbox._lock:  # holds the judging loop
        stalled = until(lambda: not (state := line.plc.read()).ready and state)
        assert {line.plc.read().heartbeat for _ in range(200)} == {stalled.heartbeat}
    until(lambda: line.plc.read().heartbeat != stalled.heartbeat)


@pytest.mark.parametrize(
    ("levels", "verdict"),
    [
        ([GOOD] * 8 + [BAD] + [GOOD] * 8, PASS),
        ([GOOD] * 8 + [BAD] * 5 + [GOOD] * 8, REJECT),
        ([GOOD] * 8 + [None], FAULT),
        ([], FAULT),
    ],
)
def test_the_gate_gives_one_verdict_by_the_per_file_rule(start, levels, verdict):
    line = start(modbus={})
    line.web.predict(BAD)
    line.plc.open_gate(4)
    for level in levels:
        line.web.predict(level) if level else line.web.post("/predict", content=b"broken")
    assert not line.plc.read().valid
    line.plc.write(3, 0)
    assert line.plc.collect()[5:8] == (verdict, 1, 4)
    assert [record["part_id"] for record in line.web.results()] == [None] + ["4"] * (len(levels) + 1)


@contextmanager
def half_sent(line, body):
    """An upload that has begun, and lacks its last byte."""
    with closing(HTTPConnection(urlsplit(line.url).netloc, timeout=60)) as upload:
        upload.request("POST", "/predict", body[:-1], {"Content-Length": str(len(body))})
        until(lambda: line.monitor.camera().uploads.expected)
        yield upload


@pytest.mark.parametrize(("is_finished", "verdict"), [(True, REJECT), (False, FAULT)])
def test_a_weld_waits_for_an_upload_that_began_within_it(start, is_finished, verdict):
    line = start(modbus={})
    line.plc.open_gate(4)
    line.web.predict(GOOD)
    with half_sent(line, image(BAD)) as upload:
        line.plc.write(3, 0)
        line.web.predict(GOOD)
        assert not line.plc.read().valid
        if is_finished:
            upload.send(image(BAD)[-1:])
            assert upload.getresponse().status == 200
    assert line.plc.collect().verdict == verdict


def test_an_upload_from_before_the_weld_does_not_hold_it_up(start):
    line = start(modbus={})
    with half_sent(line, image(BAD)):
        line.plc.open_gate(4)
        line.web.predict(GOOD)
        line.plc.write(3, 0)
        assert line.plc.collect().verdict == PASS


@pytest.mark.parametrize(
    ("upload", "status"), [({"content": bytes(20_000)}, 413), ({"files": {"image": b"a form"}}, 415)]
)
def test_a_refused_upload_keeps_its_weld_from_passing(start, upload, status):
    line = start(modbus={}, http={"max_upload_mb": 0.01})
    line.plc.open_gate(4)
    line.web.predict(GOOD)
    assert line.web.post("/predict", **upload).status_code == status
    line.plc.write(3, 0)
    assert line.plc.collect().verdict == FAULT


@pytest.fixture
def weld_line(start, tmp_path):
    np.save(tmp_path / "weld.npy", np.stack([picture(GOOD, seed=seed) for seed in range(50)]))
    line = start(tmp_path / "weld.npy", source={"rate": 200, "loop": True}, modbus={})
    line.plc.wait("ready")
    return line


def weld(line, meanwhile=lambda: None):
    line.plc.open_gate(5)
    judged = line.web.health()["frames"]["received"]
    until(lambda: line.web.health()["frames"]["judged"] > judged + 10)
    meanwhile()
    line.plc.write(3, 0)
    return line.plc.collect().verdict


def test_a_dropped_frame_keeps_a_weld_from_passing(weld_line):
    assert weld(weld_line) == PASS
    assert (
        weld(weld_line, lambda: weld_line.monitor.camera().inbox.drop(1, "the camera's frame numbers skip", 0)) == FAULT
    )
    assert "dropped" in weld_line.web.results("weld")[-1]["reason"]
    assert weld(weld_line) == PASS


def test_a_gate_that_was_open_before_the_start_is_a_fault(weld_line):
    weld_line.plc.write(0, 0, 5, 0, 1, 0)
    assert weld_line.plc.wait("valid").verdict == FAULT


def test_modbus_refuses_writes_to_outputs_and_honours_word_order(start):
    line = start(modbus={"word_order": "little"})
    client = line.plc.client
    assert client.write_registers(104, [1, 1]).isError()
    assert client.write_coil(2, True).isError()
    assert not client.write_registers(0, [2, 1]).isError()
    assert not client.write_register(2, 1, device_id=255).isError()
    assert line.web.predict(GOOD)["part_id"] == "65538"
    words = client.read_input_registers(100, count=122).registers
    assert words[4:10] == [1, PASS, 1, 0, 2, 1]
    assert struct.unpack("<f", struct.pack("<2H", *words[14:16]))[0] == pytest.approx(GOOD, abs=1)


TRIGGER_FRAME = struct.pack(">3H2B2H", 1, 0, 6, 1, 6, 2, 1)


@pytest.mark.parametrize(
    ("allow", "message"), [(["127.0.0.2"], TRIGGER_FRAME), ([], b"POST / HTTP/1.1\r\n\r\n" + TRIGGER_FRAME * 3)]
)
def test_modbus_ignores_unlisted_addresses_and_browsers(start, allow, message):
    line = start(modbus={"allow": allow})
    with socket.create_connection(("127.0.0.1", line.ports["modbus"]), 60) as peer, suppress(ConnectionError):
        peer.sendall(message)
        assert peer.recv(100) == b""
    assert line.monitor.handshake.inputs["trigger"] == 0


@pytest.mark.parametrize("protocol", ["modbus", "http"])
def test_a_busy_port_is_named(start, protocol):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SettingsError, match=r"port \d+"):
        start(**{protocol: {"port": taken.getsockname()[1]}})


def node(client, name):
    return client.get_node(f"ns=2;s={name}")


def test_opcua_serves_the_same_handshake(start):
    line = start(opcua={}, modbus={})

    class Changes(asyncio.Queue):
        def datachange_notification(self, _node, value, _data):
            self.put_nowait(value)

    async def plc():
        async with Client(f"opc.tcp://127.0.0.1:{line.ports['opcua']}", timeout=60) as client:
            changes = Changes()
            await (await client.create_subscription(10, changes)).subscribe_data_change(node(client, "Result"))
            assert await node(client, "Ready").read_value()
            await node(client, "PartId").write_value(ua.Variant(41, ua.VariantType.UInt32))
            await node(client, "Trigger").write_value(True)
            assert await node(client, "Busy").read_value()
            await asyncio.to_thread(line.web.predict, BAD)
            while not (block := await asyncio.wait_for(changes.get(), 60))[0]:
                assert not any(block)
            assert block[:5] == [1, REJECT, 1, 41, 1]
            names = ("ResultValid", "Verdict", "ResultPartId", "Reason", "Values.level")
            values = await client.read_values([node(client, name) for name in names])
            assert values == [True, REJECT, 41, "state is bad", pytest.approx(BAD, abs=1)]
            assert line.plc.read()[4:8] == (1, REJECT, 1, 41)
            with pytest.raises(ua.UaStatusCodeError):
                await node(client, "Verdict").write_value(ua.Variant(PASS, ua.VariantType.UInt16))
            await node(client, "Acknowledge").write_value(True)
            assert await client.read_values([node(client, name) for name in names[:3]]) == [False, 0, 0]

    asyncio.run(plc())


def test_opcua_with_credentials_admits_only_them(start, tmp_path):
    port = free_port()
    start(opcua={"username": "plc", "password": "right", "port": port})
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.der"

    async def ready(password, encrypted=True):
        client = Client(f"opc.tcp://127.0.0.1:{port}", timeout=60)
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        await setup_self_signed_certificate(key, certificate, client.application_uri, "localhost", uses, {})
        if encrypted:
            await client.set_security(SecurityPolicyBasic256Sha256, str(certificate), str(key))
        if password:
            client.set_user("plc")
            client.set_password(password)
        async with client:
            return await node(client, "Ready").read_value()

    assert asyncio.run(ready("right"))
    for attempt in (("wrong",), ("",), ("right", False), ("", False)):
        with pytest.raises((ua.UaError, ConnectionError)):
            asyncio.run(ready(*attempt))


def test_the_opcua_certificate_names_the_address_and_is_kept_until_that_changes(tmp_path):
    def made_for(host):
        return x509.load_der_x509_certificate(own_certificate(tmp_path, "urn:test", host)[0].read_bytes())

    first = made_for("127.0.0.1")
    assert made_for("127.0.0.1") == first
    names = made_for("127.0.0.2").extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.IPAddress) == [ipaddress.ip_address("127.0.0.2")]
    assert names.get_values_for_type(x509.UniformResourceIdentifier) == ["urn:test"]


def test_the_plc_reads_the_count_and_the_longest_of_the_findings(start, tmp_path):
    line = start(model=write_spot_model(tmp_path / "spots.onnx", mm_per_pixel=0.5), modbus={})
    pixels = picture(GOOD, (96, 128))
    pixels[20:24, 20:24] = pixels[60:63, 60:100] = 40
    line.plc.trigger(1)
    answer = line.web.post("/predict", content=cv2.imencode(".png", pixels)[1].tobytes()).json()
    words = line.plc.client.read_holding_registers(104, count=122).registers
    count, longest, product = struct.unpack(">HfH", struct.pack(">4H", *words[-4:]))
    assert (words[:2], count, product) == ([1, REJECT], 2, 0)
    assert longest == pytest.approx(max(each["length"] for each in answer["findings"])) == pytest.approx(20, abs=2)
    line.plc.acknowledge()
    assert not any(line.plc.client.read_holding_registers(104, count=122).registers)


def test_the_modbus_port_outlives_reset_connections_and_is_not_shared(start, tmp_path):
    port = start(modbus={}).ports["modbus"]
    for _ in range(60):
        with socket.create_connection(("127.0.0.1", port), 60) as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("hh" if os.name == "nt" else "ii", 1, 0))
    with closing((plc := Plc(port)).client):
        assert plc.wait("ready")
    with pytest.raises(SettingsError, match="in use"):
        start(modbus={"port": port}, history={"folder": str(tmp_path / "other")})
