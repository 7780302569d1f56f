"""Moves a model's thresholds to a wanted share of stopped good parts, or to a bound on escapes.

Both work on the card's `held_out`. They return the new card, and the anomaly score that must become 1 in its graph.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from linelens.core.errors import SettingsError
from linelens.core.layout import counted
from linelens.core.targets import Target, can_pass, score_slices
from linelens.evaluation.bounds import grouped_upper_bound, independent_trials, parts_needed
from linelens.evaluation.held_out import HeldOut
from linelens.runtime.card import Band, Card
from linelens.runtime.checks.anomaly import tail_threshold
from linelens.runtime.checks.classes import weights_within

_SUREST = 15.0
"""Higher log-odds are lost in float32 probabilities."""
_HAIR = 1e-4
"""Keeps a threshold clear of the score that set it, which another CPU may round differently."""
_COUNTABLE = 5
"""A rate is set by counting only if it stops this many of the held-out parts. Otherwise their tail is fitted."""


class Moved(NamedTuple):
    card: Card
    """Its `held_out` is on the new anomaly scale."""
    anomaly_threshold: float
    """For `model_file.with_anomaly_threshold`. It is 1 if the graph stays as it is."""


class _Lever(NamedTuple):
    """A threshold that can move, and each held-out part's score against it. A higher score is stopped."""

    check: str
    target: Target | None
    threshold: float
    scores: np.ndarray


def _log_odds(risk: np.ndarray | float) -> np.ndarray:
    risk = np.clip(risk, 1e-30, 1 - 1e-12)
    return np.minimum(np.log(risk) - np.log1p(-risk), _SUREST)


def _risk(log_odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(log_odds, -80), _SUREST)))


def _levers(card: Card, held: HeldOut) -> list[_Lever]:
    rows, levers = held.rows.astype(np.float64), []
    for place, (target, span) in enumerate(zip(card.targets, score_slices(card.targets), strict=True)):
        if target.good and len(target.good) < len(target.classes):
            risks = rows[:, span][:, ~np.isin(target.classes, target.good)].sum(axis=1)
            cut = card.thresholds.bands.get(target.name, Band()).pass_below
            levers.append(_Lever("class", target, float(_log_odds(cut)), _log_odds(risks)))
        elif target.has_limit:
            low, high = (
                (-np.inf if target.low is None else target.low),
                (np.inf if target.high is None else target.high),
            )
            if target.count:
                low, high = (np.ceil(low) - 0.5 if low > 0 else -np.inf), np.floor(high) + 0.5
            lowest, highest = held.extremes[:, place].astype(np.float64).T
            margin = card.thresholds.margins.get(target.name, 0.0)
            levers.append(_Lever("limit", target, -margin, np.maximum(low - lowest, highest - high)))
    return levers + [_Lever("anomaly", None, 1.0, rows[:, c.column]) for c in card.checks if c.name == "anomaly"]


def _moved(card: Card, held: HeldOut, levers: list[_Lever], cuts: np.ndarray, *, whole_band: bool) -> Moved:
    old, anomaly = card.thresholds, 1.0
    bands, weights, margins = dict(old.bands), dict(old.class_weights), dict(old.margins)
    for lever, cut in zip(levers, cuts.tolist(), strict=True):
        target = lever.target
        if cut == lever.threshold:
            continue
        if target is None:
            anomaly = max(cut, _HAIR)
        elif lever.check == "limit":
            margins[target.name] = -cut
        else:
            reject_from = bands.get(target.name, Band()).reject_from
            if whole_band:
                reject_from = _risk(float(_log_odds(reject_from)) + cut - lever.threshold)
            bands[target.name] = band = Band(_risk(cut), reject_from)
            weights[target.name] = weights_within(band, target, weights.get(target.name) or [1.0] * target.width)
    reach = {label: (score / anomaly, length) for label, (score, length) in old.reach.items()}
    thresholds = replace(old, bands=bands, class_weights=weights, margins=margins, reach=reach)
    stored = held.with_anomaly_threshold(card, anomaly).stored(card.held_out["basis"])
    return Moved(replace(card, thresholds=thresholds, held_out=stored), anomaly)


def _held_out(card: Card, option: str, rate: float) -> HeldOut:
    if not 0 < rate < 1:
        raise SettingsError(f"{option} {rate:g} is not a share between 0 and 1. For 2%, write 0.02.")
    if not can_pass(card.targets):
        raise SettingsError(f"{option} needs a model with a rule for passing: one trained with --good or --limit.")
    if not card.held_out:
        raise SettingsError(f"{option} needs the scores of held-out parts. Name labelled images with --data.")
    return HeldOut.of(card)


def for_false_rejects(card: Card, rate: float) -> Moved:
    """Move the class and anomaly thresholds so that about `rate` of the good parts do not pass.

    Each check gets the same false-alarm rate. Limits and the camera check stay, and their stops count first.
    """
    held = _held_out(card, "--max-false-reject", rate)
    levers, good = [lever for lever in _levers(card, held) if lever.check != "limit"], held.is_bad(card) == 0
    if not levers:
        raise SettingsError("--max-false-reject has no threshold to move: only limits stop this model's parts.")
    if not good.any():
        raise SettingsError("--max-false-reject needs good parts to measure on. Name some with --data.")
    others = tuple(check for check in card.checks if check.name not in ("class", "anomaly"))
    fixed = held.answers(replace(card, checks=others, allow={})).verdicts[good] != "pass"
    # Where the other checks use up the rate, switching these off would let every defect through.
    left = max(rate - fixed.mean(), rate / 4)
    scores = np.stack([lever.scores[good] for lever in levers], axis=1)  # (good parts, levers)

    def cuts_at(each: float) -> np.ndarray:
        return np.array([tail_threshold(column, each) + _HAIR for column in scores.T])

    each = left / len(levers)
    if (most := int(left * len(scores) + 1e-9)) >= _COUNTABLE:
        each, too_many = 1e-9, 1.0
        for _ in range(30):
            middle = math.sqrt(each * too_many)
            stopped = ((scores > cuts_at(middle) - _HAIR).any(axis=1) & ~fixed).sum()
            each, too_many = (middle, too_many) if stopped <= most else (each, middle)
    return _moved(card, held, levers, cuts_at(each), whole_band=True)


def for_escapes(card: Card, rate: float) -> Moved:
    """Tighten, and never loosen, until the 95% bound on escapes is at most `rate`.

    Escapes are caught in the order of what they cost in good parts: by a lower pass threshold, a lower anomaly
    threshold, or a wider margin at a limit. A part that an `allow` rule lets pass was found, so it is no escape here.
    """
    held = _held_out(card, "--max-escape", rate)
    answers = held.answers(replace(card, allow={}))
    bad, passed = answers.is_bad == 1, answers.verdicts == "pass"
    groups = held.groups[bad]
    if (trials := int(independent_trials(groups))) < parts_needed(rate):
        raise SettingsError(
            f"--max-escape {rate:g} takes at least {counted(parts_needed(rate), 'independent bad part')} that the "
            f"model was not fitted to, and there are {trials:,}. Give more bad parts, or a higher rate."
        )
    levers = _levers(card, held)
    cuts = np.array([lever.threshold for lever in levers])
    scores = np.array([lever.scores for lever in levers]).reshape(len(levers), len(bad)).T  # (parts, levers)
    good = np.sort(scores[passed & (answers.is_bad == 0)], axis=0)
    # Between moves that stop equally many good parts, the shortest wins.
    distances = (cuts - scores[bad]) / (np.ptp(scores, axis=0) + _HAIR)
    costs = distances / (1 + np.abs(distances))
    for place, column in enumerate(good.T):
        costs[:, place] += len(column) - column.searchsorted(scores[bad, place])
    costs[(scores[bad] <= 2 * _HAIR) & [lever.check == "anomaly" for lever in levers]] = np.inf
    escaping = passed[bad]
    while grouped_upper_bound(escaping, groups) > rate:
        if not np.isfinite(open_costs := np.where(escaping[:, None], costs, np.inf)).any():
            raise SettingsError(f"No threshold of this model stops enough bad parts for --max-escape {rate:g}.")
        part, place = divmod(int(open_costs.argmin()), len(levers))
        cuts[place] = min(cuts[place], scores[bad][part, place] - _HAIR)
        escaping = escaping & (scores[bad][:, place] <= cuts[place])
    return _moved(card, held, levers, cuts, whole_band=False)
