import tracemalloc

import pytest
from handmade import TARGETS
from hypothesis import given
from hypothesis import strategies as st

from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.card import Card, FileRule, Thresholds
from linelens.runtime.file_rule import LOOSEST, calibrate_file_rule
from linelens.runtime.per_file import FileTally, per_file
from linelens.runtime.result import Result

VERDICT = {".": "pass", "x": "reject", "?": "review", "!": "fault", "u": "unjudged"}
FORMAT_1_RULE = FileRule(5, 0.05)


def card(targets=TARGETS, rule=FORMAT_1_RULE):
    thresholds = Thresholds(margins={"level": 5.0}, file_margins={"level": 2.0})
    return Card(network="any", targets=targets, view=View(size_hw=None), thresholds=thresholds, file_rule=rule)


def frames(marks, file="a.avi"):
    for index, mark in enumerate(marks):
        outputs = {} if mark == "!" else {"state": "bad" if mark == "x" else "ok", "level": float(index)}
        yield Result(VERDICT[mark], f"why {mark}", outputs, file=file, frame=index, time_s=index / 100)


def judged(marks, targets=TARGETS, rule=FORMAT_1_RULE):
    (answer,) = per_file(frames(marks), card(targets, rule))
    return answer


@pytest.mark.parametrize(
    ("marks", "verdict"),
    [
        ("." * 200, "pass"),
        ("." * 5 + "x" + "." * 4, "pass"),
        ("." * 200 + "xxxx", "pass"),
        ("." * 200 + "xxxxx", "reject"),
        ("?????" + "." * 200, "review"),
        ("x?x?x" + "." * 200, "review"),
        ("x?" * 5 + "." * 400, "reject"),
        ("?????" + "." * 200 + "xxxxx", "reject"),
        (("x" + "." * 19) * 10, "pass"),
        (("x" + "." * 18) * 10, "reject"),
        (("x" + "." * 14 + "?" + "." * 14) * 10, "review"),
        ("x", "reject"),
        ("..?.", "review"),
        ("." * 200 + "!", "fault"),
        ("xxxxx!..", "fault"),
        ("u" * 20, "unjudged"),
    ],
)
def test_the_rule(marks, verdict):
    assert judged(marks).result.verdict == verdict


@given(st.text(".x?!", min_size=1, max_size=40), st.integers(0, 200))
def test_only_stray_frames_can_pass(marks, padding):
    marks += "." * padding
    bad = len(marks) - marks.count(".")
    longest = max(map(len, marks.split(".")))
    stray = "!" not in marks and longest < 5 <= len(marks) and bad <= max(1, 0.05 * len(marks))
    assert (judged(marks).result.verdict == "pass") == (stray or not bad)


def test_steady_values_and_stretches():
    answer = judged("." * 10 + "xxxxx.xxxxx" + "." * 30 + "??????" + "." * 44)
    assert (answer.frames, answer.bad_frames) == (101, 16)
    assert answer.result.outputs == {"state": "bad", "level": 50.0}
    assert answer.result.confidence == {"state": 10 / 101}
    assert answer.result.intervals == {"level": (48.0, 52.0)}
    assert [str(stretch) for stretch in answer.stretches] == [
        "reject in frames 10-14 (0.1000-0.1400 s): why x",
        "reject in frames 16-20 (0.1600-0.2000 s): why x",
        "review in frames 51-56 (0.5100-0.5600 s): why ?",
    ]


@given(st.text(".x?!", min_size=2, max_size=90))
def test_the_stretches_of_a_stopped_video_are_exactly_its_bad_frames(marks):
    answer = judged(marks)
    covered = {i: s.verdict for s in answer.stretches for i in range(s.first_frame, s.last_frame + 1)}
    failed = {index: VERDICT[mark] for index, mark in enumerate(marks) if mark != "."}
    assert answer.bad_frames == len(failed)
    assert covered == ({} if answer.result.verdict == "pass" else failed)


def test_many_stray_frames_do_not_crowd_out_the_stretch_that_decided():
    stretches = judged("?.x." * 300 + "xxxxxx").stretches
    assert len(stretches) == 100
    assert (stretches[-1].first_frame, stretches[-1].last_frame) == (1200, 1205)


def test_a_defect_is_named_when_its_risk_alone_rejects():
    results = list(frames("." * 50 + "xxxxx"))
    for result in results[50:]:
        result.outputs["state"], result.risks, result.scores = "ok", {"state": 0.6}, [0.25, 0.4, 0.35]
    (answer,) = per_file(results, card((Target("state", ("crack", "ok", "pit"), good=("ok",)), Target("level"))))
    assert answer.result.outputs["state"] == "pit"


def fitted(*videos):
    return calibrate_file_rule([[VERDICT[mark] for mark in marks] for marks in videos])


@given(st.lists(st.tuples(st.text(".x?", max_size=30), st.integers(1, 900)), max_size=5))
def test_a_fitted_rule_keeps_its_good_videos_and_stops_bursts(videos):
    videos = [marks + "." * padding for marks, padding in videos]
    rule = fitted(*videos)
    for marks in videos:
        if judged(marks, rule=LOOSEST).result.verdict == "pass":
            assert judged(marks, rule=rule).result.verdict == "pass"
    assert judged(("xxxx" + "." * 200) * 7, rule=rule).result.verdict == "reject"


def test_clean_good_videos_give_a_strict_rule_that_one_odd_video_does_not_loosen():
    rule = fitted("." * 500, "." * 600, "?" * 100 + "." * 400, "x")
    assert rule == FileRule(2, 2 / 500)
    assert judged("." * 300 + "x" + "." * 300, rule=rule).result.verdict == "pass"
    assert judged(("x" + "." * 100) * 7, rule=rule).result.verdict == "reject"
    assert fitted("x", ".") == LOOSEST


def test_a_steady_interval_across_a_limit_does_not_pass():
    assert judged("." * 11, (TARGETS[0], Target("level", high=6))).result.verdict == "review"


def test_files_are_kept_apart_even_when_named_twice():
    stream = [*frames("xx"), *frames("..."), *frames(".", "b.png")]
    answers = [(answer.result.file, answer.result.verdict, answer.frames) for answer in per_file(stream, card())]
    assert answers == [("a.avi", "reject", 2), ("a.avi", "pass", 3), ("b.png", "pass", 1)]


def test_a_file_without_frames_is_a_fault():
    assert FileTally(card()).close().result.verdict == "fault"


def test_memory_is_flat_and_the_median_stays_right():
    def held(count):
        tally = FileTally(card())
        tracemalloc.start()
        for result in frames("xxxxx....." * (count // 10) + "." * 10):
            tally.add(result)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert tally.close().result.outputs["level"] == pytest.approx(count / 2, rel=0.02)
        return size

    assert held(100_000) < 1.1 * held(35_000)


def test_a_model_that_is_swapped_in_during_a_weld_may_have_a_rule_that_the_first_lacked():
    tally = FileTally(card((Target("state", ("bad", "ok")), Target("level"))))
    for result in frames("u."):
        result.risks = {"state": 0.0} if result.verdict == "pass" else {}
        tally.add(result)
    assert tally.close().result.verdict == "unjudged"


def test_frames_are_counted_by_their_check_though_each_reason_names_another_place():
    def failed(check, reason):
        return Result("review", reason, {"state": "ok", "level": 160.0}, check=check, anomaly=2.0)

    tally = FileTally(card())
    for result in [failed("camera", "too dark")] * 2 + [failed("anomaly", f"odd at x {x}") for x in range(3)]:
        tally.add(result)
    answer = tally.close()
    assert (answer.result.check, answer.result.anomaly) == ("anomaly", 2.0)
    assert answer.stretches[0].reason == "odd at x 0"
    assert answer.result.reason.startswith("odd at x 0")
