"""Several cameras and products, shadow models, and changes of model."""

import asyncio
import struct
import threading
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from asyncua import Client, ua
from handmade import SIZE_HW, TARGETS, picture, write_model
from line.rig import BAD, FAULT, GOOD, PASS, PATIENT, REJECT, REVIEW, UNSURE, Plc, Web, image, until

import linelens
from linelens.core.errors import ModelFileError, SettingsError
from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.line.config import load_config
from linelens.line.history.store import History
from linelens.line.service import running
from linelens.line.station import Station, load_models

STRICT = (TARGETS[0], Target("level", high=100))
"""Rejects the pictures that the usual model passes."""


@pytest.fixture
def models(tmp_path):
    changes = {"top": {}, "side": {}, "strict": {"targets": STRICT}, "unfit": {"unfit": "It has seen two parts."}}
    return {name: write_model(tmp_path / f"{name}.onnx", network=name, **more) for name, more in changes.items()}


@pytest.fixture
def station(tmp_path, models, cleanup):
    """Two cameras with hot folders, and two products. `bowl` is rejected for its top."""

    def start_station(shadow=None, uploads=False, **sections):
        cameras = [{"name": name, "timeout_s": 60} for name in ("top", "side")]
        for camera in () if uploads else cameras:
            (tmp_path / camera["name"]).mkdir(exist_ok=True)
            camera |= {"address": str(tmp_path / camera["name"]), "part_id_pattern": r"(\d+)"}
        usual = {name: str(models[name]) for name in ("top", "side")}
        products = [
            {"number": 3, "name": "cap", "models": usual, "shadow": {"top": str(shadow)} if shadow else {}},
            {"number": 4, "name": "bowl", "models": usual | {"top": str(models["strict"])}},
        ]
        defaults = {
            "http": {"port": 0},
            "modbus": {"port": 0},
            "plc": PATIENT,
            "history": {"folder": str(tmp_path / "h")},
        }
        stack = cleanup.enter_context(ExitStack())
        config = load_config(cameras=cameras, products=products, **defaults | sections)
        line = stack.enter_context(running(None, config, threads=1))
        stack.callback(lambda: line.background.crashed and pytest.fail("a thread of the monitor crashed"))
        line.web, line.plc, line.stop = stack.enter_context(Web(line.url)), Plc(line.ports["modbus"]), stack.close
        stack.callback(line.plc.client.close)

        def inspect(part, product=0, **levels):
            line.plc.wait("ready")
            line.plc.write(0, 0, part, 1, 0, 0, product)
            line.plc.write(2, 0)
            for camera, level in levels.items():
                (tmp_path / camera / f"{part}.png").write_bytes(image(level))
            line.plc.wait("valid")
            words = line.plc.client.read_holding_registers(104, count=122).registers
            line.plc.acknowledge()
            line.values, line.result_product = struct.unpack(">8f", struct.pack(">16H", *words[6:22])), words[-1]
            return words[1]

        line.inspect = inspect
        return line

    return start_station


def checksum(path):
    return linelens.load(path).checksum


def test_a_part_gets_the_worst_verdict_and_the_values_of_each_camera(station):
    line = station()
    cases = [(GOOD, GOOD, PASS), (GOOD, BAD, REJECT), (UNSURE, GOOD, REVIEW), (UNSURE, BAD, REJECT)]
    for part, (top, side, verdict) in enumerate(cases, 1):
        assert line.inspect(part, top=top, side=side) == verdict
        assert line.values[2::4] == pytest.approx((top, side), abs=1)
    assert [part["reason"] for part in line.web.results("part")[1::2]] == ["side: state is bad"] * 2
    views = sorted((view["part_id"], view["camera"]) for view in line.web.results("view"))
    assert views == [(str(part), camera) for part in range(1, 5) for camera in ("side", "top")]


def test_another_anomaly_threshold_would_have_stopped_a_part_for_any_camera(station):
    line = station()
    assert line.inspect(1, top=GOOD, side=GOOD + 25) == PASS
    between = sum(view["anomaly"] for view in line.web.results("view")) / 2
    assert line.web.results("part")[0]["anomaly"] < between
    assert line.web.get("/api/what-if", params={"score": "anomaly", "threshold": between}).json()["newly_stopped"] == 1


def test_a_silent_camera_is_a_fault_that_names_it(station):
    line = station(plc={"deadline_ms": 3000})
    assert (line.inspect(1, top=GOOD), any(line.values)) == (FAULT, False)
    assert line.web.results("part")[0]["reason"].startswith("side: no result within the deadline")


def test_a_lost_camera_takes_ready_down_until_it_returns(station, tmp_path):
    line = station()
    line.plc.wait("ready")
    (tmp_path / "side").rename(tmp_path / "away")
    assert until(lambda: line.web.health()["reason"]).startswith("side: lost the source")
    assert not line.plc.read().ready
    (tmp_path / "side").mkdir()
    assert line.inspect(1, top=GOOD, side=GOOD) == PASS


def test_one_sender_can_upload_each_cameras_picture_in_turn_for_parts_and_welds(station):
    line = station(uploads=True)
    for part, begin in enumerate((line.plc.trigger, line.plc.open_gate), 1):
        begin(part)
        for camera, level in (("top", GOOD), ("side", BAD)):
            line.web.post("/predict", content=image(level), params={"camera": camera, "part_id": part})
        line.plc.write(3, 0)
        assert line.plc.collect().verdict == REJECT


def test_the_product_may_change_with_every_part(station, models):
    line = station()
    for part in range(1, 21):
        number = 3 + part % 2
        assert line.inspect(part, number, top=GOOD, side=GOOD) == {3: PASS, 4: REJECT}[number]
        assert line.result_product == number
    tops = [(view["product"], view["model_checksum"]) for view in line.web.results("view") if view["camera"] == "top"]
    assert tops == [("bowl", checksum(models["strict"])), ("cap", checksum(models["top"]))] * 10


def test_a_part_keeps_its_product_when_the_plc_writes_the_next_one_early(station, tmp_path):
    line = station()
    line.plc.wait("ready")
    line.plc.write(0, 0, 1, 1, 0, 0, 4)
    line.plc.write(5, 3)
    for camera in ("top", "side"):
        (tmp_path / camera / "1.png").write_bytes(image(GOOD))
    assert line.plc.collect().verdict == REJECT


def test_an_unknown_product_is_a_fault_and_nothing_passes_meanwhile(station):
    line = station()
    assert (line.inspect(1, 9, top=GOOD, side=GOOD), line.result_product) == (FAULT, 9)
    assert {record["verdict"] for record in line.web.at_least(3)} == {"fault"}
    assert "unknown product 9" in line.web.health()["alarms"]["product"]
    assert line.inspect(2, 3, top=GOOD, side=GOOD) == PASS


def test_the_page_chooses_the_product_only_while_the_plc_writes_0_and_the_choice_is_kept(station):
    line = station()
    line.plc.write(5, 3)
    assert "must write 0" in line.web.put("/api/product", params={"product": "bowl"}).text
    line.plc.write(5, 0)
    assert "Did you mean 'bowl'" in line.web.put("/api/product", params={"product": "bowk"}).text
    assert line.web.put("/api/product", params={"product": "bowl"}).is_success
    assert line.inspect(1, top=GOOD, side=GOOD) == REJECT
    line.stop()
    assert station().web.get("/api/station").json()["product"] == "bowl"


def test_opcua_takes_the_product_and_names_values_by_camera(station, tmp_path):
    line = station(opcua={"port": 0})
    line.plc.wait("ready")

    async def plc():
        async with Client(f"opc.tcp://127.0.0.1:{line.ports['opcua']}", timeout=60) as client:
            await client.get_node("ns=2;s=Product").write_value(ua.Variant(4, ua.VariantType.UInt16))
            await client.get_node("ns=2;s=Trigger").write_value(True)
            for camera, level in (("top", GOOD), ("side", BAD)):
                (tmp_path / camera / "0.png").write_bytes(image(level))
            await asyncio.to_thread(line.plc.wait, "valid")
            names = ("ResultProduct", "Values.top.level", "Values.side.level", "FullResult")
            return await client.read_values([client.get_node(f"ns=2;s={name}") for name in names])

    *values, full = asyncio.run(plc())
    assert values == pytest.approx([4, GOOD, BAD], abs=1)
    assert (full[:2], len(full), full[-1]) == ([1, REJECT], 4 + 8 + 3, 4)


def cap_top(line):
    return line.web.get("/api/station").json()["slots"][0]


def test_a_shadow_neither_reaches_nor_holds_up_the_plc(station, models, tmp_path, monkeypatch):
    line, released = station(shadow=write_model(tmp_path / "new.onnx", targets=STRICT)), threading.Event()
    shadow = line.monitor.station.slot("cap", "top").shadow
    judge = shadow.judge
    monkeypatch.setattr(shadow, "judge", lambda frames, **how: released.wait(60) and judge(frames, **how))
    assert [line.inspect(part, top=GOOD, side=GOOD) for part in (1, 2, 3)] == [PASS] * 3
    released.set()
    query = "SELECT verdict, disputed FROM shadows"
    assert until(lambda: len(rows := line.monitor.history.query(query)) == 3 and rows) == [("reject", 1)] * 3
    assert {record["verdict"] for record in line.web.results()} == {"pass"}


def test_promoting_and_going_back_take_one_step_each_and_outlast_restarts(station, models):
    where = {"product": "cap", "camera": "top"}
    line = station(shadow=models["strict"])
    assert line.web.post("/api/promote", params=where).is_success
    assert line.inspect(1, top=GOOD, side=GOOD) == REJECT
    line.stop()
    line = station(shadow=models["strict"])
    assert (cap_top(line)["model"]["model_checksum"], cap_top(line)["shadow"]) == (checksum(models["strict"]), None)
    assert "no shadow" in line.web.post("/api/promote", params=where).text
    assert line.web.post("/api/go-back", params=where).is_success
    assert line.inspect(2, top=GOOD, side=GOOD) == PASS
    line.stop()
    assert cap_top(station(shadow=models["side"]))["shadow"]["model_checksum"] == checksum(models["side"])


@pytest.mark.parametrize(("name", "question"), [("unfit", "marked unfit: It has seen"), ("wide", "cannot judge 1 of")])
def test_a_swap_asks_first_about_an_unfit_model_or_one_that_faults(start, models, tmp_path, name, question):
    models["wide"] = write_model(tmp_path / "wide.onnx", size_hw=(32, 200))
    web = start().web
    old = web.predict(GOOD)["model_checksum"]
    asked = web.put("/api/model", content=models[name].read_bytes())
    assert (asked.status_code, question in asked.text, web.health()["model_checksum"]) == (409, True, old)
    assert web.put("/api/model", content=models[name].read_bytes(), params={"force": True}).is_success
    assert web.health()["model_checksum"] == checksum(models[name])


def test_a_swap_that_history_format_1_recorded_still_holds(start, models, model_path, tmp_path):
    history, new = History(tmp_path / "history"), checksum(models["strict"])
    history.set_note("swap", f"{checksum(model_path)} {new} my strict.onnx")
    history.close()
    (tmp_path / "history" / "models").mkdir()
    models["strict"].rename(tmp_path / "history" / "models" / f"{new}.onnx")
    assert start().web.predict(GOOD)["verdict"] == "reject"


def test_a_camera_may_give_raw_bayer_frames(start, folder, tmp_path):
    path = write_model(tmp_path / "plain.onnx", view=View(size_hw=SIZE_HW, source_hw=SIZE_HW))
    mosaic = picture(GOOD)
    mosaic[::2, ::2], mosaic[1::2, 1::2] = 250, 20
    cv2.imwrite(str(folder / "raw.png"), mosaic)
    [record] = start(folder, model=path, source={"bayer": "rggb"}).web.at_least(1)
    expected = linelens.load(path, bayer="rggb").predict(folder / "raw.png").outputs["level"]
    assert record["level"] == pytest.approx(expected) != pytest.approx(np.mean(mosaic), abs=5)


def test_a_cameras_models_must_agree_on_raw_bayer_frames(model_path, tmp_path):
    raw = write_model(tmp_path / "raw.onnx", view=View(size_hw=SIZE_HW, source_hw=SIZE_HW, bayer="rggb"))
    products = [{"number": 1, "name": "cap", "models": {"top": str(model_path)}, "shadow": {"top": str(raw)}}]
    cameras, history = [{"name": "top", "address": "usb:0"}], {"folder": str(tmp_path / "h")}
    config = load_config(cameras=cameras, products=products, history=history)
    with closing(History(config.history.folder)) as opened, pytest.raises(ModelFileError, match="raw Bayer"):
        Station(config, opened, load_models(config, None, 1))


def test_models_come_from_the_command_line_or_from_products_not_both(model_path, tmp_path):
    products = [{"number": 1, "name": "cap", "models": {"top": str(model_path)}}]
    station = load_config(cameras=[{"name": "top"}], products=products)
    for model, config, message in ((model_path, station, "Leave out"), (None, load_config(), "Name a model")):
        with pytest.raises(SettingsError, match=message), running(model, config):
            pass
