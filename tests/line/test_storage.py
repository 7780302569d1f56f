"""A full disk and a damaged history: nothing passes, the cause is named, and no part goes unrecorded."""

import shutil
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest
from line.rig import FAULT, GOOD, Plc, image, stored, until

from linelens.core.errors import LinelensError
from linelens.line.history import database, reserve
from linelens.line.history.rows import Layout, Row

MODBUS = "[modbus]\nport = 0\n[plc]\ndeadline_ms = 60000\nlate_s = 0\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="limits the file size of another process")


def fill_disk(monitor, room=0):
    """Every write beyond `room` bytes of a file now fails. Returns what ends that."""
    process = psutil.Process(monitor.popen.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (room, limits[1]))
    assert monitor.web.post("/predict", content=image(GOOD)).status_code == 503
    return lambda: process.rlimit(psutil.RLIMIT_FSIZE, limits)


def trigger_in_vain(plc, *part_ids):
    until(lambda: not plc.read().ready)
    for part_id in part_ids:
        plc.trigger(part_id)
        assert plc.collect().verdict == FAULT


@on_linux
def test_parts_triggered_on_a_full_disk_are_faults_and_are_stored_once_there_is_room(spawn):
    monitor = spawn(config=MODBUS)
    plc = Plc(monitor.port("Modbus"))
    plc.wait("ready")
    free_disk = fill_disk(monitor)
    assert "history" in monitor.web.health()["reason"]
    trigger_in_vain(plc, 1, 2)
    assert monitor.web.predict(GOOD, "named")["verdict"] == "fault"
    free_disk()
    named = until(lambda: [each for each in monitor.web.results() if each["part_id"]])
    assert [(each["part_id"], each["verdict"]) for each in named] == [(name, "fault") for name in ("1", "2", "named")]
    assert all("cannot be written" in each["reason"] for each in named)
    until(lambda: monitor.web.health()["ready"])
    assert monitor.stop() == 0


@on_linux
def test_they_outlast_a_crash_while_the_disk_is_full(spawn):
    monitor = spawn(config=MODBUS)
    plc = Plc(monitor.port("Modbus"))
    plc.wait("ready")
    fill_disk(monitor, room=4000)  # as on a full disk, the reserve's own room can still be written
    trigger_in_vain(plc, 1, 2)
    monitor.kill()
    for _ in range(2):
        monitor = spawn(config=MODBUS)
        assert [each["part_id"] for each in monitor.web.results("part")] == ["1", "2"]
        monitor.kill()


@on_linux
def test_a_file_that_came_on_a_full_disk_is_judged_once_there_is_room(spawn, folder):
    monitor = spawn(folder)
    free_disk = fill_disk(monitor)
    (folder / "part.png").write_bytes(image(GOOD))
    free_disk()
    [record] = monitor.web.at_least(1, "frame")
    assert (record["file"], record["verdict"]) == (str(folder / "part.png"), "pass")


def test_parts_beyond_the_reserves_room_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(reserve, "_BYTES", 1000)
    kept, row = reserve.Reserve(tmp_path / "reserve"), Row(0, "part", "7", "", "", "fault", "", "", None, None, "[]")
    kept.keep([(Layout("sum", "part.onnx", ()), row)] * 50)
    with kept.emptying() as (*parts, (_, event)):
        assert f"{50 - len(parts)} more parts were faults" in event.cells
    assert not reserve.Reserve(tmp_path / "reserve")


@pytest.fixture
def used(start, tmp_path):
    """The folder of a history that holds several pages of results."""
    line = start()
    for index in range(60):
        line.web.predict(GOOD, f"{index:0>200}")
    until(lambda: line.monitor.images.saved)
    line.stop()
    return tmp_path / "history"


def spoil(folder, name):
    """Overwrite the first page of a table or an index."""
    [(page,)] = stored(folder, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")
    with (folder / "history.sqlite").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xab" * 4096)


@pytest.mark.parametrize("name", ["results", "results_by_part", "images", "notes", "models"])
def test_a_damaged_page_is_named_at_the_start(start, used, name):
    spoil(used, name)
    with pytest.raises(LinelensError, match=r"damaged.*Restore the folder"):
        start()


def test_damage_that_shows_later_takes_the_monitor_out_of_service(start, used, monkeypatch):
    monkeypatch.setattr(database, "_CHECKED_WHOLE_BYTES", 0)
    spoil(used, "results_by_part")
    line = start()
    assert line.web.predict(GOOD, "7")["verdict"] == "fault"
    health = line.web.get("/health")
    assert (health.status_code, "damaged" in health.json()["reason"]) == (503, True)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_text("not a database" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "damaged"),
        (lambda path: path.write_bytes(bytes(path.stat().st_size)), "damaged"),
    ],
)
def test_a_lost_database_is_refused_rather_than_begun_again(start, used, harm, cause):
    harm(used / "history.sqlite")
    with pytest.raises(LinelensError, match=cause):
        start()


def test_a_busy_or_newer_history_is_refused(start, tmp_path):
    line = start()
    with pytest.raises(LinelensError, match="Another monitor"):
        start()
    line.stop()
    with closing(sqlite3.connect(tmp_path / "history" / "history.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(LinelensError, match="format 99"):
        start()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let an open file be deleted")
def test_nothing_passes_once_the_history_has_been_deleted(start, tmp_path):
    web = start().web
    shutil.rmtree(tmp_path / "history")
    until(lambda: "deleted" in web.health()["reason"])
    assert web.predict(GOOD)["verdict"] == "fault"
