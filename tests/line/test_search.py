"""Searching, counting and exporting a history give what a plain loop over its results gives."""

import csv
import io
import json
import random
import shutil
import sys
import time
import zipfile
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from handmade import picture
from hypothesis import example, given
from hypothesis import strategies as st
from line.rig import BAD, GOOD, UNSURE, stored, until

import linelens
from linelens.line.history import tallies
from linelens.line.history.rows import fault_cause
from linelens.line.history.search import Filter, Search
from linelens.line.history.shifts import local_time, local_times, shift_around, utc_times
from linelens.line.history.store import History
from linelens.line.inspection import Inspection, provenance
from linelens.runtime.result import Result
from linelens.runtime.rows import csv_column, csv_line

FIXTURES = Path(__file__).parents[1] / "fixtures"
START = 1_700_000_000.0
SHIFTS = ("06:00", "14:00", "22:00")


def rows(response):
    return list(csv.DictReader(io.StringIO(response.raise_for_status().content.decode("utf-8-sig"))))


@pytest.fixture
def filled(tmp_path, model_path, monkeypatch):
    """500 results over three days, in blocks of 16. The clock was once set back by three hours."""
    monkeypatch.setattr(tallies, "BLOCK", 16)
    model, chance = linelens.load(model_path), random.Random(0)
    results = [model.predict(picture(level)) for level in (GOOD, GOOD, 125, UNSURE, BAD)] + [model.predict(b"")]
    inspections = [
        Inspection(
            chance.choice(results),
            model,
            chance.choice(["part", "view"]),
            part_id=str(number // 3),
            camera=chance.choice(["top", "side"]),
            product=chance.choice(["cap", "lid"]),
            time=START + 500.25 * number - 10_800 * (number > 250),
        )
        for number in range(500)
    ]
    history = History(tmp_path / "history")
    history.add(inspections)
    history.close()
    return inspections


def meets(each, wanted):
    return (
        wanted.since <= each.time < wanted.until
        and all(getattr(wanted, name) in ("", getattr(each, name)) for name in ("part_id", "product", "camera"))
        and each.result.verdict in (wanted.verdict or [each.result.verdict])
        and each.kind in (wanted.kind or [each.kind])
    )


def test_any_filter_finds_and_counts_exactly_its_results(filled, tmp_path, cleanup):
    history, chance = History(tmp_path / "history"), random.Random(1)
    cleanup.callback(history.close)
    assert tallies.first_open(history) == 31
    for _ in range(150):
        since, end = sorted(chance.choice(filled).time for _ in range(2))
        fields = {"since": since, "until": end, "product": "cap", "camera": "side", "kind": ["part"]}
        fields |= {"verdict": chance.sample(["pass", "reject", "review", "fault"], 2)}
        wanted = Filter(
            **dict(chance.sample(sorted(fields.items()), chance.randint(0, 4))),
            part_id=chance.choice(["", "", "", str(chance.randrange(170))]),
        )
        after, before = chance.choice([(0, 10**9), sorted(chance.sample(range(520), 2))])
        expected = [each for each in filled if meets(each, wanted) and after < each.id < before]
        search = Search(history, wanted, after, before)
        assert search.records(1000) == [each.record() for each in expected]
        assert search.records(7, newest_first=True) == [each.record() for each in expected[::-1][:7]]
        assert search.counts("verdict") == Counter((each.result.verdict,) for each in expected)
        by_shift = {
            (since, end, verdict): count
            for since, end, counts in search.by_shift(SHIFTS)
            for verdict, count in counts.items()
        }
        assert by_shift == Counter((*shift_around(each.time, SHIFTS), each.result.verdict) for each in expected)


def test_counts_follow_the_results_that_the_cap_evicts(filled, start):
    line = start()
    retention = line.monitor.retention
    retention.cap = until(lambda: retention.used) - 40_000
    until(lambda: retention.used <= retention.cap)
    left = line.web.results()
    assert 0 < len(left) < len(filled)
    for kind in ("part", "view"):
        counts = line.web.get(f"/api/summary?kind={kind}").json()["counts"]
        assert Counter(counts) == Counter(each["verdict"] for each in left if each["result_kind"] == kind)


def test_a_shifts_export_holds_what_its_row_counts(filled, start):
    web, wanted = start().web, {"kind": "part", "product": "cap"}
    summary = web.get("/api/summary", params=wanted).json()
    for shift in summary["shifts"]:
        exported = rows(
            web.get("/api/results.csv", params={**wanted, "since": shift["since"], "until": shift["until"]})
        )
        assert Counter(row["verdict"] for row in exported) == Counter(shift["counts"])
        assert all(shift["since"] <= row["local_time"] < shift["until"] for row in exported)
    counts = summary["counts"]
    assert sum(counts.values()) == sum(sum(shift["counts"].values()) for shift in summary["shifts"]) > 100
    assert {each["defect"]: (each["reject"], each["review"], each["fault"]) for each in summary["pareto"]} == {
        "bad": (counts["reject"], 0, 0),
        "state is too close to call": (0, counts["review"], 0),
        "the file is empty": (0, 0, counts["fault"]),
    }


CELLS = (st.text(' =-+@,;"\t\na\u202e', max_size=3), st.text(), st.floats(allow_nan=False, allow_infinity=False))


@given(st.one_of(st.lists(cell, min_size=1) for cell in (*CELLS, *(c | st.integers() | st.none() for c in CELLS))))
@example(["a", " =b"])
@example([None, 0.00001, 1e16, 1.0, 1])
def test_an_exports_column_has_the_fields_of_a_line(cells):
    assert ",".join(csv_column(cells)) + "\n" == csv_line(cells)


@given(st.lists(st.floats(0, 2**32)))
@example([START, START + 0.9999996, START + 0.0009999, START + 59.5])
def test_an_exports_times_are_those_of_the_records(moments):
    assert utc_times(moments) == [provenance(1, moment, "part", "", "")["judged_at"] for moment in moments]
    assert local_times(moments) == list(map(local_time, moments))


def test_a_yield_never_mixes_parts_with_their_pictures_or_events(start, tmp_path, model_path):
    model, history = linelens.load(model_path), History(tmp_path / "history")
    good, bad, lost = model.predict(picture(GOOD)), model.predict(picture(BAD)), Result("fault", "lost")
    results = [(good, "view", "top"), (bad, "view", "side"), (bad, "part", ""), (lost, "event", "top")]
    history.add([Inspection(result, model, kind, part_id="7", camera=camera) for result, kind, camera in results])
    history.close()
    line = start()
    for query, expected in {
        "": ("parts", 1, 0),
        "part_id=7": ("parts", 1, 0),
        "kind=view&kind=part": ("parts", 1, 0),
        "kind=view": ("pictures", 2, 0.5),
        "camera=top": ("pictures", 1, 1),
        "kind=event": ("events", 1, None),
    }.items():
        summary = line.web.get(f"/api/summary?{query}").json()
        for figures in (summary, summary["shifts"][0]):
            assert (summary["unit"], sum(figures["counts"].values()), figures["yield"]) == expected
    line.stop()
    idle = start(modbus={}, source={"free_running": True}).web
    idle.predict(GOOD, "no trigger")
    assert idle.get("/api/summary?part_id=no trigger").json()["yield"] is None


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("cam 2: the picture of part 4711 has not come yet", "cam 2: the picture of part N has not come yet"),
        ("2: no result within the deadline of 0.5 ms; a remark", "2: no result within the deadline of N ms"),
        ("17 dropped frame(s): the monitor was stopped", "N dropped frame(s): the monitor was stopped"),
        ("the image has 480x640 pixels; check: this", "the image has N pixels"),
        ("the frame arrived incomplete (3 of 90 frames)", "the frame arrived incomplete"),
    ],
)
def test_like_faults_are_one_cause(reason, cause):
    assert fault_cause(reason) == cause


def test_a_product_or_camera_that_was_never_here_is_refused(filled, start):
    web = start().web  # its settings name none of the history's
    for route in ("results?", "results.csv?", "search?", "summary?", "gallery?", "what-if?score=risk&threshold=1&"):
        assert web.get(f"/api/{route}camera=top&product=lid&part_id=none").status_code == 200
        for query, cause in {"camera=Top": "Did you mean 'top'?", "product=nope": "products are: cap, lid."}.items():
            refusal = web.get(f"/api/{route}{query}")
            assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True)


def test_what_another_threshold_would_have_done(filled, start):
    web, risks = (
        start().web,
        [each.result.risks["state"] for each in filled if each.result.risks and each.kind == "part"],
    )
    stopped = sum(risk >= 0.1 for risk in risks)
    for threshold in (0.0, 0.4, 0.99):
        answer = web.get("/api/what-if", params={"score": "risk", "threshold": threshold}).json()
        assert (answer["results"], answer["stopped"]) == (len(risks), stopped)
        assert stopped + answer["newly_stopped"] - answer["newly_passed"] == sum(risk >= threshold for risk in risks)


@pytest.mark.skipif(sys.platform == "win32", reason="sets the time zone of this process")
def test_times_without_an_offset_are_the_line_pcs_and_exports_state_the_offset(filled, start, monkeypatch, cleanup):
    cleanup.callback(time.tzset)
    cleanup.enter_context(monkeypatch.context()).setenv("TZ", "IST-5:30")
    time.tzset()
    web = start().web
    [row] = rows(web.get("/api/results.csv?until=2023-11-15T03:43:21"))
    assert (row["judged_at"], row["local_time"]) == ("2023-11-14T22:13:20.000+00:00", "2023-11-15T03:43:20+05:30")
    assert rows(web.get("/api/results.csv?until=2023-11-14T22:13:21Z")) == [row]
    assert web.get("/api/summary").json()["time_zone"] == "IST, UTC+05:30"
    night = [datetime.fromtimestamp(end).isoformat() for end in shift_around(START, SHIFTS)]
    assert night == ["2023-11-14T22:00:00", "2023-11-15T06:00:00"]


@pytest.mark.parametrize("route", ["results", "results.csv", "search", "summary"])
def test_a_filter_that_is_not_understood_is_refused(start, route):
    web = start().web
    for query, cause in {
        "untill=2027-01-01": "untill: no such parameter",
        "verdict=rejected": "'reject'",
        "since=yesterday": "write a time as",
        "since=2027-01-02&until=2027-01-01": "the start is after the end",
    }.items():
        refusal = web.get(f"/api/{route}?{query}")
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True)
    assert web.get(f"/api/{route}?since=0001-01-01&until=9999-12-31").status_code == 200


def test_a_history_that_0_3_0_wrote_opens_whole(start, tmp_path):
    """Parts, a weld, faults, labels and three models, one with a target named `product`."""
    shutil.copytree(FIXTURES / "history-1-line", tmp_path / "history")
    announced = list(map(json.loads, (tmp_path / "history" / "announced.jsonl").read_text().splitlines()))
    start().stop()
    web = start().web
    assert stored(tmp_path / "history", "PRAGMA foreign_key_check") == []
    for old, new, row in zip(announced, web.results(), rows(web.get("/api/results.csv")), strict=True):
        assert new.items() >= old.items()
        assert all(row[name].lstrip("'") == ("" if value is None else str(value)) for name, value in old.items())
    assert web.get("/api/summary?verdict=reject&verdict=fault").json()["pareto"] == [
        {"defect": "bad", "reject": 2, "review": 0, "fault": 0},
        {"defect": "no result within the deadline of N ms", "reject": 0, "review": 0, "fault": 1},
        {"defect": "level is over 170", "reject": 1, "review": 0, "fault": 0},
    ]
    pictures = [picture for item in web.get("/api/search").json() for picture in item["pictures"]]
    assert len(pictures) == len(list((tmp_path / "history").rglob("*.png")))
    assert all(web.get(picture["address"]).status_code == 200 for picture in pictures)
    assert web.get("/api/gallery").json()["items"][0]["targets"][0]["added"] == ["rayé"]
    assert "result 2: state is rayé" in [line["detail"] for line in web.get("/api/log").json()]
    with zipfile.ZipFile(io.BytesIO(web.get("/api/dataset.zip").content)) as dataset:
        labels = dataset.read("labels.csv").decode().splitlines()
    assert labels[1:] == ["rayé/line-2.png,part 2,rayé", "ok/line-3.png,part 3,ok"]
    assert web.predict(GOOD)["result_id"] == len(announced) + 1
