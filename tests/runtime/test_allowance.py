import pytest

from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.allowance import parse_allow, reconsider
from linelens.runtime.card import Band, Card, Thresholds
from linelens.runtime.checks import usual_checks
from linelens.runtime.result import Finding
from linelens.runtime.verdicts import Judge

TARGETS = (Target("state", ("ok", "pit", "crack"), ("ok",)),)


def verdict(chances, *rules, score=0.9, length=1.0):
    """Of a part with one finding, a pit. Training saw pits of up to 5 mm."""
    card = Card(
        network="",
        targets=TARGETS,
        view=View(size_hw=None),
        checks=usual_checks(TARGETS, "signals", {}),
        thresholds=Thresholds({"state": Band(0.35, 0.6)}, reach={"pit": (2.0, 50.0)}),
        allow=parse_allow(rules, TARGETS),
        mm_per_pixel=0.1,
    )
    result = Judge(card)([*chances, 0.0])
    result.findings = [Finding("pit", score, (0, 0, 1, 1), 1.0, length)]
    return reconsider(result, card, Judge(card)).verdict


@pytest.mark.parametrize(
    ("chances", "expected"), [((0, 0.95, 0.05), "pass"), ((0.35, 0.5, 0.15), "pass"), ((0.02, 0.78, 0.2), "reject")]
)
def test_a_part_that_is_a_crack_if_it_is_no_pit_stays_stopped(chances, expected):
    assert verdict(chances, "pit:count=3") == expected


@pytest.mark.parametrize("rule", ["crack:length=2", "crack:count=0"])
def test_a_rule_does_not_excuse_a_class_of_which_nothing_was_measured(rule):
    assert verdict((0, 0.4, 0.6), "pit:count=3", rule) == "reject"


@pytest.mark.parametrize("rule", ["pit:count=3", "pit:count=0", "pit:length=0.1"])
def test_a_guessed_finding_neither_passes_nor_rejects_a_part(rule):
    assert verdict((0.55, 0.45, 0), rule, score=0.5) == "review"


def test_a_finding_longer_than_training_saw_is_not_covered():
    assert [verdict((0, 1, 0), "pit:count=3", length=length) for length in (4.0, 6.0)] == ["pass", "reject"]
