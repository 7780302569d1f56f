"""Crashes: no false pass, and no announced result lost."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from line.rig import BAD, GOOD, PASS, Plc, image, stored, until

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
