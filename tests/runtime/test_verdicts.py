import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.card import Band, Card, Thresholds
from linelens.runtime.checks import usual_checks
from linelens.runtime.verdicts import Judge

STATE, POWER = Target("state", ("bad", "ok"), ("ok",)), Target("power", low=100, high=200)
THRESHOLDS = Thresholds({"state": Band(0.2, 0.8)}, {"power": 10.0}, reject_novelty=1.5)


def judge(targets, thresholds, columns=("camera",)):
    first = sum(target.width for target in targets)
    checks = usual_checks(targets, "scores", {name: first + place for place, name in enumerate(columns)})
    return Judge(Card(network="", targets=targets, view=View(size_hw=None), checks=checks, thresholds=thresholds))


@pytest.mark.parametrize(
    ("risk", "power", "novelty", "verdict", "reason"),
    [
        (0.1, 150, 0.5, "pass", ""),
        (0.9, math.nan, 2, "fault", "the model's answer is not a number"),
        (0.9, 500, 2, "review", "unlike the training images"),
        (0.1, 150, 1.2, "review", "unlike the training images"),
        (0.9, 150, 1.2, "reject", "state is bad"),
        (0.9, 195, 0.5, "reject", "state is bad"),
        (0.5, 201, 0.5, "reject", "power is over 200"),
        (0.1, 99, 0.5, "reject", "power is under 100"),
        (0.3, 150, 0.5, "review", "state is too close to call"),
        (0.1, 195, 0.5, "review", "power is too close to its limit"),
    ],
)
def test_the_first_rule_that_applies_wins(risk, power, novelty, verdict, reason):
    result = judge((STATE, POWER), THRESHOLDS)([risk, 1 - risk, power, novelty])
    assert (result.verdict, result.reason) == (verdict, reason)


def test_nothing_passes_without_a_rule():
    assert judge((replace(STATE, good=()), POWER), THRESHOLDS)([0, 1, 150, 0]).verdict == "unjudged"
    assert judge((Target("power"),), THRESHOLDS)([150, 0]).verdict == "unjudged"
    assert judge((POWER,), THRESHOLDS)([150, 0]).verdict == "pass"
    assert judge((Target("type", ("a", "b")), STATE), THRESHOLDS)([1, 0, 0, 1, 0]).verdict == "pass"


@given(st.floats(0, 1), st.floats(50, 250) | st.floats(), st.floats(0, 2) | st.just(math.nan), st.integers(0, 1))
def test_a_pass_means_that_every_check_held(risk, power, novelty, unvisited):
    result = judge((STATE, POWER), THRESHOLDS, ("camera", "unvisited"))([risk, 1 - risk, power, novelty, unvisited])
    held = risk < 0.2 and power - 10 >= 100 and power + 10 <= 200 and novelty <= 1 and not unvisited
    assert (result.verdict == "pass") == held
    assert bool(result.reason) != held


def test_a_reject_whose_likeliest_class_is_good_says_so():
    result = judge((STATE,), Thresholds({"state": Band(0.1, 0.2)}))([0.3, 0.7, 0])
    assert (result.verdict, result.outputs["state"]) == ("reject", "ok")
    assert result.reason == "state is too likely to be bad"


def test_class_weights_choose_the_name_and_leave_the_probabilities():
    thresholds = Thresholds({"state": Band(0.4, 0.8)}, class_weights={"state": (3, 1)})
    result = judge((STATE,), thresholds)([0.3, 0.7, 0])
    assert (result.verdict, result.outputs["state"], result.confidence["state"]) == ("review", "bad", 0.3)
