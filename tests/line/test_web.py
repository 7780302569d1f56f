"""HTTP: uploads, the guard, metrics, and swapping the model."""

import math
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from handmade import TARGETS, picture, write_model
from line.rig import BAD, GOOD, UNSURE, Web, image, until
from prometheus_client.parser import text_string_to_metric_families

import linelens
from linelens.core.targets import Target
from linelens.runtime.card import Change


def test_predict_gives_the_fields_of_the_library_and_stores_them(start, model_path):
    web, model = start().web, linelens.load(model_path)
    answer = web.predict(BAD, "A/7 é")
    assert answer.items() >= model.rows.record(model.predict(image(BAD))).items()
    assert (answer["verdict"], answer["part_id"], answer["model_checksum"]) == ("reject", "A/7 é", model.checksum)
    assert web.results() == [answer]


def test_concurrent_uploads_each_get_their_own_answer(start):
    web = start().web
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda level: web.predict(level, str(level)), range(60, 180)))
    assert [math.ceil(answer["level"]) for answer in answers] == list(range(60, 180))
    assert sorted(answers, key=lambda answer: answer["result_id"]) == web.results()


@pytest.mark.parametrize("body", [b"", b"text", image(GOOD, ".jpg")[:-60], image(GOOD, size_hw=(900, 200))], ids=len)
def test_a_bad_image_is_a_fault(start, body):
    answer = start().web.post("/predict", content=body).json()
    assert (answer["verdict"], answer["state"], bool(answer["reason"])) == ("fault", None, True)


def test_bad_requests_are_refused_and_store_nothing(start):
    web = start(http={"max_upload_mb": 0.01}).web
    assert web.post("/predict", content=bytes(20_000)).status_code == 413
    assert web.post("/predict", content=iter([bytes(6000)] * 3)).status_code == 413
    assert web.post("/predict", files={"file": image(GOOD)}).status_code == 415
    assert web.post("/predict?part_id=a%0Ab", content=image(GOOD)).status_code == 422
    assert web.get("/predict").status_code == 405
    assert web.get(f"/api/images/{2**70}.jpg").status_code == 422
    assert web.get("/api/results.csv?since=yesterday").status_code == 422
    assert web.results() == []


def stall(line, cleanup, sent, declared):
    """Begin an upload, and never finish it."""
    connection = cleanup.enter_context(socket.create_connection(("127.0.0.1", line.web.base_url.port), 60))
    connection.sendall(f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {declared}\r\n\r\n".encode())
    connection.sendall(bytes(sent))
    return connection


def test_stalled_uploads_share_one_bound_and_leave_room_for_others(start, cleanup):
    line = start(http={"max_upload_mb": 1, "upload_timeout_s": 600}, source={"queue_mb": 2})
    stalled = [stall(line, cleanup, 900_000, 900_001) for _ in range(6)]
    refused = until(lambda: len(answered := select.select(stalled, [], [], 0)[0]) >= 4 and answered)
    assert {connection.recv(12) for connection in refused} == {b"HTTP/1.1 503"}
    until(lambda: line.web.predict(GOOD).get("verdict") == "pass")


def test_a_stalled_upload_times_out_and_gives_its_room_back(start, cleanup):
    line = start(http={"max_upload_mb": 0.01, "upload_timeout_s": 0.3}, source={"queue_mb": 0.01})
    for _ in range(2):
        assert stall(line, cleanup, 9000, 9001).recv(12) == b"HTTP/1.1 408"
    assert line.web.results() == []


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_model_sent_as_a_form_is_told_how_to_send_it(start, model_path, method):
    refusal = start().web.request(method, "/api/model", files={"file": model_path.read_bytes()})
    assert (refusal.is_client_error, "curl -T part.onnx" in refusal.json()["detail"]) == (True, True)


def test_a_no_break_space_in_a_part_id_is_named(start):
    assert "no-break space" in start().web.predict(GOOD, "A\xa07")["detail"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
    ],
)
def test_other_websites_can_neither_read_nor_change(start, headers):
    web = start().web
    assert web.post("/predict", content=image(GOOD), headers=headers).status_code == 403
    assert web.get("/api/status", headers=headers).status_code == 403
    assert web.results() == []


def test_a_token_guards_every_route(start):
    line = start(http={"token": "sésame"})
    for path in ("/", "/health", "/metrics", "/api/results", "/predict", "/docs", "/page/page.js"):
        assert line.web.get(path).status_code == 401
    assert line.web.get("/health", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert line.web.get("/health", headers={"Authorization": "Bearer sésame".encode()}).status_code == 200
    with Web(line.url, auth=("anyone", "sésame"), headers={"Host": "line-pc"}) as browser:
        assert browser.predict(GOOD)["verdict"] == "pass"


def test_api_docs_need_no_other_host(start):
    web = start().web
    assets = re.findall(r'(?:src|href)="([^"]+)"', web.get("/docs").text)
    assert assets
    assert all(asset.startswith("/") and web.get(asset).status_code == 200 for asset in assets)
    assert "post" in web.get("/openapi.json").json()["paths"]["/predict"]


def test_metrics_count_results(start):
    web = start().web
    for level in (GOOD, GOOD, BAD):
        web.predict(level)
    until(lambda: web.health()["frames"]["judged"] == 3)
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(web.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["linelens_results_total", "frame", "pass"] == 2
    assert samples["linelens_frames_received_total",] == samples["linelens_latency_seconds_count",] == 3
    assert samples["linelens_ready",] == 1


@pytest.mark.parametrize(("level", "alarms"), [(UNSURE, {"review_rate"}), (200, {"brightness"})])
def test_reviews_and_drift_raise_alarms(start, folder, level, alarms):
    (folder / "a.png").write_bytes(image(level))
    web = start(folder, source={"rate": 50, "loop": True}).web
    assert until(lambda: set(web.health()["alarms"])) >= alarms


def test_swapping_the_model_loses_no_frame_and_outlasts_a_restart(start, tmp_path, model_path):
    np.save(tmp_path / "video.npy", np.stack([picture(GOOD, seed=seed) for seed in range(40)]))
    strict = write_model(tmp_path / "strict.onnx", targets=(TARGETS[0], Target("level", high=100)))
    line = start(tmp_path / "video.npy", source={"rate": 100, "loop": True})
    line.web.at_least(5)
    refusal = line.web.put("/api/model", content=strict.read_bytes()[:-9])
    assert (refusal.status_code, "cut short" in refusal.text) == (422, True)
    assert line.web.health()["model_checksum"] == linelens.load(model_path).checksum
    new = line.web.put("/api/model", content=strict.read_bytes()).json()["model_checksum"]
    records = until(lambda: (found := line.web.results())[-1]["model_checksum"] == new and found)
    assert [record["frame"] for record in records] == [index % 40 for index in range(len(records))]
    assert all((record["verdict"] == "reject") == (record["model_checksum"] == new) for record in records)
    line.stop()
    line = start()
    assert line.web.health()["model_checksum"] == new
    line.stop()
    other = write_model(tmp_path / "other.onnx", network="other")
    assert start(model=other).web.health()["model_checksum"] == linelens.load(other).checksum


def test_a_swap_may_not_change_what_the_plcs_values_mean(start, tmp_path):
    other = write_model(tmp_path / "other.onnx", targets=(TARGETS[0], Target("power")))
    refusal = start(modbus={}).web.put("/api/model", content=other.read_bytes())
    assert (refusal.status_code, "PLC" in refusal.text) == (422, True)


def test_the_log_names_who_changed_a_model_and_who_adjusted_it_once(start, tmp_path):
    change = Change("2026-03-01T08:00:00+00:00", "engineer", "fewer false rejects", "ab" * 32, {"max_escape": 0.01})
    adjusted = write_model(tmp_path / "adjusted.onnx", changes=(change,), unfit="too few parts")
    line = start()
    for force, status in ((False, 409), (True, 200)):
        query = {"name": "adjusted.onnx", "who": "night shift", "force": force}
        assert line.web.put("/api/model", params=query, content=adjusted.read_bytes()).status_code == status
    line.stop()
    log = start().web.get("/api/log").json()
    assert [(each["who"], each["action"]) for each in log] == [
        ("", "start"),
        ("night shift (127.0.0.1)", "swap"),
        ("", "start"),
        ("engineer", "adjust"),
    ]
    assert "fewer false rejects (max_escape = 0.01)" in log[-1]["detail"]
