"""What every PLC protocol must do, then what is particular to those in which the monitor polls the PLC's memory."""

import copy
import json

import cv2
import pytest
from handmade import picture, write_spot_model
from line.plcs import CONTROLLERS, FIELDS, MARKER, OUTPUTS
from line.rig import BAD, FAULT, GOOD, PASS, PATIENT, REJECT, REVIEW, UNSURE, Web, until

from linelens.line.config import load_config
from linelens.line.plc import PROTOCOLS
from linelens.line.plc.client import Poller
from linelens.line.service import running

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
polled = pytest.mark.parametrize("protocol", ["s7", "logix"])
on_s7 = pytest.mark.parametrize("protocol", ["s7"])
"""For what the two clients share, since snap7's server is the quicker one."""


@pytest.fixture
def plc(protocol, tmp_path, cleanup):
    plc = CONTROLLERS[protocol](tmp_path, cleanup)
    if "host" in plc.settings:
        plc.settings["late_ms"] = 60_000
    return plc


@pytest.fixture
def connect(protocol, plc, start):
    """Start a monitor that judges uploads."""

    def start_connected(settings=None, **sections):
        line = start(**{protocol: plc.settings | (settings or {})}, **sections)
        plc.attach(line)
        return line

    return start_connected


@pytest.fixture
def line(plc, connect):
    line = connect()
    plc.wait("ready")
    return line


def show(line, plc, part_id, level):
    """Trigger, and upload the picture once the monitor has seen that."""
    plc.wait("ready")
    plc.trigger(part_id)
    plc.wait("busy")
    line.web.predict(level, str(part_id))
    return plc.result()


def parts(line, count, kind="part"):
    return [(record["part_id"], record["verdict"]) for record in line.web.at_least(count, kind)]


def alarm(line, text):
    return until(lambda: text in line.web.health()["alarms"].get("plc", ""))


@every_protocol
def test_each_trigger_gets_one_numbered_result_that_was_stored_first(line, plc):
    for number, (level, verdict) in enumerate(((GOOD, PASS), (BAD, REJECT), (UNSURE, REVIEW)), 1):
        part_id = 4_000_000_000 + number
        state = show(line, plc, part_id, level)
        assert (state.verdict, state.number, state.result_part_id) == (verdict, number, part_id)
        assert (state.ready, state.busy, state.overrun) == (0, 0, 0)
        assert state.values[2:] == pytest.approx([level, 5], abs=1)
        assert line.web.results("part")[-1]["part_id"] == str(part_id)
        plc.acknowledge()
        state = plc.wait("ready")
        assert not any([state.valid, state.verdict, state.number, state.result_part_id, *state.values])
    until(lambda: plc.read().heartbeat != state.heartbeat)


@every_protocol
def test_a_trigger_without_a_picture_is_a_fault(connect, plc):
    line = connect(plc={"deadline_ms": 50})
    plc.wait("ready")
    plc.trigger(9)
    state = plc.result()
    assert (state.verdict, state.result_part_id, any(state.values)) == (FAULT, 9, False)
    assert parts(line, 1) == [("9", "fault")]


@every_protocol
def test_a_pass_that_was_not_acknowledged_is_not_the_next_parts(line, plc):
    assert show(line, plc, 1, GOOD).verdict == PASS
    plc.trigger(1)
    state = plc.result()
    assert (state.verdict, state.number, state.overrun) == (FAULT, 2, 1)
    plc.acknowledge()
    until(lambda: not plc.read().overrun)
    assert parts(line, 2) == [("1", "pass"), ("1", "fault")]


@every_protocol
def test_a_trigger_while_busy_faults_both_parts(line, plc):
    plc.trigger(1)
    plc.wait("busy")
    plc.trigger(2)
    state = plc.result()
    assert (state.verdict, state.result_part_id) == (FAULT, 2)
    assert parts(line, 2) == [("1", "fault"), ("2", "fault")]


@every_protocol
def test_a_gate_gives_one_verdict_for_its_frames(line, plc):
    for part_id, (levels, verdict) in enumerate((([GOOD] * 5, PASS), ([GOOD, *[BAD] * 6], REJECT), ([], FAULT)), 1):
        plc.wait("ready")
        plc.open_gate(part_id)
        plc.wait("busy")
        for level in levels:
            line.web.predict(level)
        assert not plc.read().valid
        plc.write(gate=0)
        state = plc.collect()
        assert (state.verdict, state.result_part_id) == (verdict, part_id)


@every_protocol
def test_the_plc_chooses_the_product_and_reads_its_findings(protocol, plc, model_path, tmp_path, cleanup):
    models = {3: model_path, 4: write_spot_model(tmp_path / "spots.onnx")}
    products = [{"number": number, "name": path.stem, "models": {"top": str(path)}} for number, path in models.items()]
    sections = {protocol: plc.settings, "plc": PATIENT, "http": {"port": 0}, "history": {"folder": str(tmp_path / "h")}}
    line = cleanup.enter_context(running(None, load_config(cameras=[{"name": "top"}], products=products, **sections)))
    line.web = cleanup.enter_context(Web(line.url))
    plc.attach(line)
    pitted = picture(GOOD, size_hw=(96, 128))
    pitted[8:16, 8:32] = pitted[64:72, 64:72] = 40
    plc.wait("ready")
    plc.trigger(1, product=4)
    plc.wait("busy")
    line.web.post("/predict", content=cv2.imencode(".png", pitted)[1].tobytes(), params={"part_id": "1"})
    assert (plc.result().verdict, *plc.read_extras()) == (REJECT, 4, 2, pytest.approx(24, abs=4))
    plc.acknowledge()
    plc.write(product=3)
    assert (show(line, plc, 2, GOOD).verdict, *plc.read_extras()) == (PASS, 3, 0, 0)
    plc.acknowledge()
    plc.trigger(3, product=9)
    assert plc.result().verdict == FAULT


@polled
def test_the_pass_of_a_killed_monitor_answers_no_later_request(protocol, plc, spawn):
    config = "\n".join([f"[{protocol}]", *(f"{key} = {json.dumps(value)}" for key, value in plc.settings.items())])
    config += "\n[plc]\ndeadline_ms = 60000"
    monitor = spawn(config=config)
    assert show(monitor, plc, 7, GOOD).verdict == PASS
    monitor.kill()
    plc.trigger(7)
    state = plc.read()
    assert (state.valid, state.verdict, state.number, plc.request) == (1, PASS, 1, 2)
    monitor = spawn(config=config)
    assert plc.collect().verdict == FAULT
    assert "was not reading the PLC" in monitor.web.results("part")[-1]["reason"]
    assert show(monitor, plc, 8, BAD).verdict == REJECT


@polled
def test_a_plc_that_is_off_raises_an_alarm_and_its_lost_memory_gets_no_old_pass(line, plc):
    assert show(line, plc, 1, GOOD).verdict == PASS
    plc.close()
    plc.server.stop()
    alarm(line, "cannot use")
    assert line.web.get("/health").status_code == 503
    plc.server.start()
    plc.connect()
    plc.write(part_id=1, trigger=1, marker=MARKER)
    assert plc.collect().verdict == FAULT
    assert show(line, plc, 2, BAD).verdict == REJECT
    assert "plc" not in line.web.health()["alarms"]


@pytest.mark.parametrize(
    ("protocol", "settings", "problem"),
    [
        ("s7", {"db": 12}, "optimized block access"),
        ("s7", {"db": 11}, f"needs {4 * len(FIELDS) + 20} bytes"),
        ("logix", {"tag": "Missing"}, "needs a tag Missing of type DINT"),
        ("logix", {"tag": "Words"}, "needs a tag Words of type DINT"),
    ],
)
def test_memory_of_the_wrong_shape_is_named(connect, settings, problem):
    assert alarm(connect(settings), problem)


@on_s7
def test_memory_without_the_marker_is_never_written(connect, plc):
    plc.write(**dict.fromkeys(FIELDS, 5))
    line = connect()
    alarm(line, "16#4C494E45")
    line.stop()
    assert [getattr(plc.read(), name) for name in FIELDS] == [5] * len(FIELDS)


@on_s7
def test_a_second_monitor_is_kept_out_of_the_same_memory(line, plc, connect, tmp_path, monkeypatch):
    monkeypatch.setattr("linelens.line.plc.client._LISTEN_S", 2)
    assert alarm(connect(history={"folder": str(tmp_path / "second")}), "another program")
    assert show(line, plc, 1, BAD).verdict == REJECT


@on_s7
def test_a_stopped_monitor_leaves_no_result_and_is_not_ready(line, plc):
    show(line, plc, 1, GOOD)
    line.stop()
    assert not any(getattr(plc.read(), name) for name in OUTPUTS)


@on_s7
def test_a_plc_that_raises_a_flag_instead_of_counting_gets_a_fault(line, plc):
    assert show(line, plc, 1, GOOD).verdict == PASS
    plc.acknowledge()
    plc.write(acknowledge=0, part_id=2, trigger=1)
    assert plc.result().verdict == FAULT
    assert "must count them" in line.web.results("part")[-1]["reason"]


@on_s7
def test_a_gate_that_was_open_at_the_start_is_a_fault_but_an_acknowledged_trigger_is_over(connect, plc):
    plc.write(trigger=4, acknowledge=4)
    plc.request = 4
    plc.open_gate(3)
    line = connect()
    assert plc.result().verdict == FAULT
    assert (parts(line, 1, "weld"), line.web.results("part")) == ([("3", "fault")], [])


@on_s7
def test_a_trigger_that_is_seen_late_is_a_fault(connect, plc):
    line = connect({"poll_ms": 100, "late_ms": 50})
    plc.wait("ready")
    plc.trigger(1)
    assert plc.result().verdict == FAULT
    assert "was not reading the PLC" in line.web.results("part")[0]["reason"]


@on_s7
def test_no_write_leaves_a_valid_result_with_the_fields_of_another(connect, plc, monkeypatch):
    seen, show_outputs = set(), Poller._show_outputs
    onlooker = copy.copy(plc)  # with a connection of its own, for the monitor's thread
    onlooker.connect()

    class Watched:
        def __init__(self, link):
            self.link = link

        def __getattr__(self, name):
            def write(*arguments):
                getattr(self.link, name)(*arguments)
                if (state := onlooker.read()).valid:
                    seen.add((state.number, state.verdict, state.result_part_id, round(state.values[2], -1)))

            return write

    monkeypatch.setattr(Poller, "_show_outputs", lambda self, link, memory: show_outputs(self, Watched(link), memory))
    line = connect()
    show(line, plc, 11, GOOD)
    plc.trigger(12)
    until(lambda: len(seen) > 1)
    line.stop()
    onlooker.close()
    assert seen == {(1, PASS, 11, GOOD), (2, FAULT, 12, 0)}
