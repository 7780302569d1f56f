import dataclasses

import pytest
from msgspec.structs import replace

from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.data.describe import describe
from linelens.data.read import read_dataset
from linelens.data.rules import with_rules

STATE, SEAM, POWER = TARGETS = (
    Target("state", ("bad", "fine, oily", "OK", "x=1")),
    Target("seam", ("bad", "wide")),
    Target("power_w"),
)


@pytest.mark.parametrize(
    ("good", "expected"),
    [
        (["ok"], ("OK",)),
        (["State= ok ,bad"], ("bad", "OK")),
        (["fine, oily", "x=1"], ("fine, oily", "x=1")),
    ],
)
def test_good_finds_its_target(good, expected):
    assert with_rules(TARGETS, good, []) == (replace(STATE, good=expected), SEAM, POWER)


@pytest.mark.parametrize(("span", "low", "high"), [("1800:2200", 1800, 2200), (":0", None, 0), ("-1.5:", -1.5, None)])
def test_limits(span, low, high):
    assert with_rules(TARGETS, [], [f"power_w={span}"])[2] == Target("power_w", low=low, high=high)


@pytest.mark.parametrize(
    ("good", "limits", "words"),
    [
        (["wid"], [], "Did you mean 'wide'"),
        (["bad"], [], "state=bad or --good seam=bad"),
        (["ok,wide"], [], "different targets"),
        (["power_w=5"], [], "--limit"),
        ([""], [], "no class"),
        ([], ["power=1:2"], "Did you mean 'power_w'"),
        ([], ["state=1:2"], "--good"),
        ([], ["power_w=2:1"], "lower limit"),
        ([], ["power_w=1:", "power_w=:2"], "twice"),
        *[([], [entry], "LOW:HIGH") for entry in ("1:2", "power_w=5", "power_w=:", "power_w=nan:2", "power_w=1,5:2")],
    ],
)
def test_mistakes_are_explained(good, limits, words):
    with pytest.raises(SettingsError, match=words):
        with_rules(TARGETS, good, limits)


def test_the_description_says_what_can_pass(save, table):
    save("a.png"), save("b.png")
    dataset = read_dataset(table("file,state,type,w\na.png,ok,mono,5\nb.png,bad,poly,7\n"))

    def described(good):
        return describe(dataclasses.replace(dataset, targets=with_rules(dataset.targets, good, ["w=:6"])))

    assert "pass nothing" in described([])
    assert "pass nothing" not in described(["ok"])
    assert "mono 1, poly 1; it only informs" in described(["ok"])
    assert "5 to 7; must be at most 6" in described(["ok"])
