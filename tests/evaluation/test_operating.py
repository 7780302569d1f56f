from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.data.dataset import Dataset
from linelens.evaluation.held_out import HeldOut, held_out_scores
from linelens.evaluation.operating import for_escapes, for_false_rejects
from linelens.evaluation.scoring import count_verdicts, score
from linelens.frames.view import View
from linelens.runtime.card import Band, Card, Thresholds
from linelens.runtime.checks import usual_checks
from linelens.runtime.verdicts import Judge

TARGETS = (Target("state", ("ok", "pit"), good=("ok",)), Target("length", low=9, high=11))
CARD = Card(
    network="simulated",
    targets=TARGETS,
    view=View(size_hw=(8, 8)),
    checks=usual_checks(TARGETS, "signals", {"anomaly": 4}),
    thresholds=Thresholds({"state": Band(0.3, 0.6)}, {"length": 0.05}, {"length": 0.03}),
)


def simulated(seed, count, gap=6.0, spread=0.1, error=0.02, frames=1):
    """The graph's rows and the labels of parts of which a third have a pit."""
    rng = np.random.default_rng(seed)
    pit, length = np.repeat(np.arange(count) % 3 == 0, frames), np.repeat(rng.normal(10, spread, count), frames)
    risk = 1 / (1 + np.exp(-rng.normal(gap * (pit - 0.5), 1)))
    anomaly = rng.lognormal(-0.7, 0.15, len(pit))
    rows = np.stack([1 - risk, risk, rng.normal(length, error), anomaly, anomaly], axis=1)
    return rows.astype(np.float32), np.stack([pit, length], axis=1)


def evaluated(card, rows, labels, anomaly_threshold=1.0, frames=1):
    count, judge = len(rows), Judge(card)
    parts, numbers, nothing = np.arange(count) // frames, np.arange(count) % frames, np.full(count, None)
    dataset = Dataset(Path(), card.targets, nothing, numbers, labels, parts, parts, np.full(count, ""), nothing)
    rows = rows / [1, 1, 1, 1, anomaly_threshold]
    return score(card, dataset, [judge(row, frame=int(n)) for row, n in zip(rows.tolist(), numbers, strict=True)])


def with_held_out(card, rows, labels, frames=1):
    return replace(card, held_out=held_out_scores(card, evaluated(card, rows, labels, frames=frames)))


def stopped(parts):
    return 1 - parts.good["pass"] / sum(parts.good.values())


def test_stored_scores_give_the_verdicts_of_stills_under_other_limits():
    rows, labels = simulated(0, 300, gap=2, spread=0.5)
    other = replace(CARD, targets=(TARGETS[0], Target("length", low=9.5, high=10.2)))
    replayed = HeldOut.of(with_held_out(CARD, rows, labels)).answers(other)
    assert count_verdicts(replayed) == evaluated(other, rows, labels).scores.parts


@pytest.mark.parametrize("frames", [2, 5, 90])
@pytest.mark.parametrize("scene", [{"gap": 4.5}, {"gap": 12, "spread": 0.7, "error": 0.2}])
def test_stored_scores_give_the_verdicts_of_videos(frames, scene):
    rows, labels = simulated(1, 60, frames=frames, **scene)
    replayed = HeldOut.of(with_held_out(CARD, rows, labels, frames)).answers(CARD)
    assert count_verdicts(replayed) == evaluated(CARD, rows, labels, frames=frames).scores.parts


@pytest.mark.parametrize("rate", [0.005, 0.02, 0.1, 0.3])
def test_about_the_wanted_share_of_new_good_parts_is_stopped(rate):
    shares, new = [], simulated(99, 4500)
    for seed in range(4):
        card, anomaly = for_false_rejects(with_held_out(CARD, *simulated(seed, 600)), rate)
        shares.append(stopped(evaluated(card, *new, anomaly).scores.parts))
        odds = [np.log(edge / (1 - edge)) for edge in vars_of(card.thresholds.bands["state"])]
        assert odds[1] - odds[0] == pytest.approx(np.log(0.6 / 0.4 * 0.7 / 0.3))
    assert rate / 2.5 < np.mean(shares) < rate * 1.4


def vars_of(band):
    return band.pass_below, band.reject_from


@given(st.integers(0, 999), st.floats(1, 8), st.sampled_from([0.1, 1.0]), st.sampled_from([0.05, 0.1, 0.3]))
def test_max_escape_meets_its_bound_and_only_tightens(seed, gap, spread, rate):
    rows, labels = simulated(seed, 200, gap, spread, error=0.2)
    before = evaluated(CARD, rows, labels)
    card, anomaly = for_escapes(with_held_out(CARD, rows, labels), rate)
    after = evaluated(card, rows, labels, anomaly)
    assert after.scores.parts.escapes.upper_bound_95 <= rate
    assert not ((after.parts.verdicts == "pass") & (before.parts.verdicts != "pass")).any()
    assert count_verdicts(HeldOut.of(card).answers(card)) == after.scores.parts
    if before.scores.parts.escapes.upper_bound_95 <= rate:
        assert (card.thresholds, anomaly) == (CARD.thresholds, 1)


def test_max_escape_says_how_many_bad_parts_it_needs():
    with pytest.raises(SettingsError, match=r"299 independent bad parts .* there are 10\."):
        for_escapes(with_held_out(CARD, *simulated(0, 30)), 0.01)
