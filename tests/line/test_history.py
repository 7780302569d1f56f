"""Images, the cap, corrections, exports and the format."""

import csv
import io
import math
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from handmade import picture, write_spot_model
from line.rig import BAD, GOOD, UNSURE, free_port, image, stored, until

import linelens
from linelens.data.read import read_dataset
from linelens.frames.encoding import encode

BIG = {"size_hw": (128, 192)}


def settled(line, count):
    until(lambda: line.monitor.images.saved + line.monitor.images.skipped == count)


def label(line, result_id, name):
    return line.web.put(f"/api/labels/{result_id}", params={"target": "state", **({"label": name} if name else {})})


def gallery(line, **query):
    return [item["result"]["result_id"] for item in line.web.get("/api/gallery", params=query).json()["items"]]


def test_rejects_reviews_and_a_sample_of_passes_keep_their_images(start):
    line = start(history={"pass_every": 3})
    for level in [BAD, UNSURE, *[GOOD] * 4]:
        line.web.predict(level, f"part {level}")
    settled(line, 4)
    assert (gallery(line), gallery(line, show="pass"), gallery(line, part_id="part 80")) == ([2, 1], [6, 3], [1])
    assert line.web.get("/api/images/1.jpg?heat=true").headers["content-type"] == "image/jpeg"
    assert line.web.get("/api/images/4.jpg").status_code == 404


def test_images_past_the_rate_limit_are_counted(start):
    line = start(history={"images_per_s": 1e-6})
    for _ in range(5):
        line.web.predict(BAD)
    settled(line, 5)
    assert line.web.get("/api/status").json()["images"] == {"saved": 1, "skipped": 4}


def test_the_cap_takes_pass_images_first_and_never_a_correction(start, tmp_path):
    line = start(history={"max_gb": 400e-6, "pass_every": 1, "images_per_s": 1000})
    retention, count = line.monitor.retention, 0

    def send(level, more):
        nonlocal count
        for _ in range(more):
            line.web.predict(level, **BIG)
        settled(line, count := count + more)
        until(lambda: sum(path.stat().st_size for path in files()) < retention.cap > retention.used)

    def files():
        with line.monitor.history._write_lock:
            return [
                line.monitor.images.path(name) for (name,) in stored(tmp_path / "history", "SELECT name FROM images")
            ]

    send(GOOD, 1)
    assert label(line, 1, "bad").status_code == 200
    send(BAD, 5)
    send(GOOD, 40)
    until(lambda: 7 not in gallery(line, show="pass"))
    assert gallery(line, show="reject") == [6, 5, 4, 3, 2]
    send(BAD, 40)
    until(lambda: 2 not in gallery(line, show="reject"))
    assert line.web.get("/api/images/1.jpg").status_code == 200
    line.stop()
    assert sum(path.stat().st_size for path in (tmp_path / "history").rglob("*.png")) < retention.cap


def fill(line, count):
    return [line.web.predict(GOOD, f"{index:0>200}") for index in range(count)]


def test_the_cap_evicts_the_oldest_results(start):
    line = start(history={"max_gb": 150e-6, "images_per_s": 0})
    fill(line, 300)
    ids = until(lambda: (found := [record["result_id"] for record in line.web.results()])[0] > 1 and found)
    assert ids == list(range(ids[0], 301))
    assert line.web.health()["ready"]


def test_unsent_results_outlast_the_cap_and_ready_drops(start):
    line = start(history={"max_gb": 150e-6, "images_per_s": 0}, mqtt={"port": free_port()})
    answers = fill(line, 300)
    until(lambda: "cap" in line.web.health()["reason"])
    assert line.web.predict(GOOD)["verdict"] == "fault"
    assert line.web.results() == [answer for answer in answers if answer["verdict"] == "pass"]


def test_csv_keeps_text_as_text(start):
    web = start().web
    web.predict(GOOD, '=cmd|"x",1')
    web.predict(BAD, "7")
    rows = list(csv.DictReader(io.StringIO(web.get("/api/results.csv").content.decode("utf-8-sig"))))
    assert [(row["part_id"], row["state"]) for row in rows] == [('\'=cmd|"x",1', "ok"), ("7", "bad")]
    assert len(web.get("/api/results.csv?part_id=7").text.splitlines()) == 2
    assert len(web.get("/api/results.csv?since=2999-01-01").text.splitlines()) == 1


def test_corrections_export_as_a_dataset_of_the_very_pixels(start, tmp_path, model_path):
    line = start()
    answers = [line.web.predict(level) for level in (BAD, UNSURE, BAD + 1, BAD + 2)]
    settled(line, 4)
    assert line.web.get("/api/dataset.zip").status_code == 422
    for result_id, name in ((1, "bad"), (2, " OK "), (3, "rayé/2"), (4, "ok"), (4, None)):
        assert label(line, result_id, name).status_code == 200
    assert {label(line, *bad).status_code for bad in ((1, "=1+1"), (1, " "), (1, "a\nb"), (99, "ok"))} == {422}
    assert line.web.get("/api/gallery").json()["items"][0]["targets"][0]["added"] == ["rayé/2"]
    zipfile.ZipFile(io.BytesIO(line.web.get("/api/dataset.zip").content)).extractall(tmp_path / "set")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "set" / "labels.csv").read_text("utf-8"))))
    assert [row["state"] for row in rows] == ["bad", "ok", "rayé/2"]
    assert read_dataset(tmp_path / "set").targets[0].classes == ("bad", "ok", "rayé/2")
    assert [row["file"] for row in rows] == ["bad/line-1.png", "ok/line-2.png", "rayé_2/line-3.png"]
    levels = [linelens.load(model_path).predict(tmp_path / "set" / row["file"]).outputs["level"] for row in rows]
    assert levels == pytest.approx([answer["level"] for answer in answers[:3]], rel=1e-6)


def labels_csv(line):
    with zipfile.ZipFile(io.BytesIO(line.web.get("/api/dataset.zip").content)) as dataset:
        return list(csv.DictReader(dataset.read("labels.csv").decode().splitlines()))


@pytest.mark.parametrize(("part_id", "groups"), [(0, 12), (7, 12), (None, 6)], ids=["zero", "constant", "twice each"])
def test_corrections_share_a_group_only_if_the_plc_names_its_parts(start, part_id, groups):
    line = start(modbus={}, source={"free_running": True})
    for number in range(12):
        line.plc.wait("ready")
        line.plc.trigger(1 + number // 2 if part_id is None else part_id)
        line.web.predict(BAD, seed=number)
        line.plc.collect()
    settled(line, 12)
    for result_id in gallery(line):
        label(line, result_id, "bad")
    assert len({row["group"] for row in labels_csv(line)}) == groups


def test_the_frames_of_one_weld_share_a_group_and_the_weld_counts_as_its_defect(start):
    line = start(modbus={}, source={"free_running": True})
    for _ in range(2):
        line.plc.wait("ready")
        line.plc.open_gate(0)
        for seed in range(4):
            line.web.predict(BAD, seed=seed)
        line.plc.write(3, 0)
        line.plc.collect()
    until(lambda: len(gallery(line)) == 8)
    for result_id in gallery(line):
        label(line, result_id, "bad")
    assert list(Counter(row["group"] for row in labels_csv(line)).values()) == [4, 4]
    assert line.web.get("/api/summary").json()["pareto"] == [{"defect": "bad", "reject": 2, "review": 0, "fault": 0}]


def test_a_decimal_comma_is_read_unless_it_may_mark_thousands(start):
    line = start()
    line.web.predict(BAD)
    settled(line, 1)
    for text, value in {"12,5": 12.5, "-0,125": -0.125, "1234,567": 1234.567, "1.234": 1.234}.items():
        assert line.web.put(f"/api/labels/1?target=level&label={text}").json()["labels"] == {"level": value}
    for text, cause in {"1,234": "could mean 1.234 or 1234", "1.234,5": "is a number", "1,2,3": "is a number"}.items():
        assert cause in line.web.put(f"/api/labels/1?target=level&label={text}").json()["detail"]
    assert "could mean" in line.web.get("/api/what-if?score=risk&threshold=1,234").json()["detail"]


def test_corrected_values_train_as_values(start, tmp_path):
    line = start()
    for level in range(BAD, BAD + 12):
        line.web.predict(level)
    settled(line, 12)
    for result_id in gallery(line):
        line.web.put(f"/api/labels/{result_id}", params={"target": "level", "label": f" {result_id}.25"})
    assert line.web.put("/api/labels/1?target=level&label=nan").status_code == 422
    zipfile.ZipFile(io.BytesIO(line.web.get("/api/dataset.zip").content)).extractall(tmp_path / "set")
    assert [(target.name, target.is_class) for target in read_dataset(tmp_path / "set").targets] == [("level", False)]
    assert labels_csv(line)[0]["level"] == "1.25"


@pytest.mark.parametrize(("suffix", "is_kept"), [(".jpg", True), (".png", True), (".bmp", False)])
def test_a_compressed_upload_is_saved_as_it_came(start, suffix, is_kept):
    line, sent = start(), image(BAD, suffix)
    answer = line.web.post("/predict", content=sent).json()
    settled(line, 1)
    saved = line.monitor.images.find(1)
    assert (saved.read_bytes() == sent) == is_kept
    assert line.monitor.model.predict(saved).outputs["level"] == pytest.approx(answer["level"])


def test_findings_and_the_deciding_check_are_answered_stored_and_counted(start, tmp_path):
    model = write_spot_model(tmp_path / "spots.onnx", allow={"pit": {"count": 1}})
    web, answers = start(model=model).web, []
    for marks in ([], [40], [40, 40], [255], [160, 255]):
        pixels = picture(GOOD, (96, 128))
        for place, level in enumerate(marks):
            pixels[20:30, 10 + 60 * place : 20 + 60 * place] = level
        answers.append(web.post("/predict", content=encode(pixels, ".png")).json())
    assert web.results() == answers
    assert [(each["verdict"], each["check"]) for each in answers[:4]] == [
        ("pass", None),
        ("pass", "allow"),
        ("reject", "allow"),
        ("reject", "anomaly"),
    ]
    assert answers[1]["findings"][0]["box_xyxy"] == pytest.approx([10, 20, 20, 30], abs=1)
    rows = csv.DictReader(web.get("/api/results.csv").content.decode("utf-8-sig").splitlines())
    assert [row["findings"] for row in rows] == ["0", "1", "2", "1", "1"]
    pareto = web.get("/api/summary").json()["pareto"]
    assert [(each["defect"], each["reject"]) for each in pareto] == [("unlike the good parts", 2), ("pit", 1)]


def test_a_format_1_history_opens(start, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "history-1", tmp_path / "history")
    line = start()
    assert [(record["part_id"], record["verdict"], math.ceil(record["level"])) for record in line.web.results()] == [
        ("A1", "pass", GOOD),
        ("A2", "reject", BAD),
        ("A3", "review", UNSURE),
    ]
    with zipfile.ZipFile(io.BytesIO(line.web.get("/api/dataset.zip").content)) as dataset:
        assert dataset.read("labels.csv").decode().splitlines()[1:] == ["scratch/line-3.png,part A3,scratch"]
    assert line.web.predict(GOOD)["result_id"] == 4
