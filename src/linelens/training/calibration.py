"""Turns held-out outputs into calibrated confidences, 90% intervals and the thresholds of the verdict."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logsumexp
from scipy.stats import hmean

from linelens.core.errors import SettingsError
from linelens.core.targets import Target, score_slices
from linelens.data.dataset import Dataset
from linelens.evaluation.bounds import grouped_upper_bound
from linelens.runtime.card import Band, FileRule, Thresholds
from linelens.training.objective import ValueScale

COVERAGE = 0.9
ESCAPE_COST = 3.0
"""Passing 1% of the bad parts is taken to be as costly as stopping 3% of the good ones."""
REVIEW_SHARE = 0.015
"""Where good and bad scores overlap, about this share of the images goes to review."""
USUAL_OFFSET = 1.0
"""The size, in log-odds, that a class's offset is expected to have."""
SUREST = 12.0
"""Log-odds beyond this are lost in float32 probabilities."""


class Calibration(NamedTuple):
    gain: np.ndarray
    """(K,): outputs * gain + offset are calibrated logits, and values in their own units."""
    offset: np.ndarray
    thresholds: Thresholds


def temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The divisor that makes softmax(logits) fit the truth. As in Platt's method, n flawless answers earn 1 - 1/n."""
    if not len(truth):
        return 1.0
    doubt = 1 / (len(truth) + 2)
    wanted = np.eye(logits.shape[1])[truth.astype(int)] * (1 - doubt) + doubt / logits.shape[1]

    def surprise(log_divisor: float) -> float:
        return float(-(wanted * log_softmax(logits / math.exp(log_divisor), axis=1)).sum())

    return math.exp(minimize_scalar(surprise, bounds=(-3, 3), method="bounded").x)


def class_offsets(logits: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What to add to calibrated logits so that every class has the same chance of being named, however rare it is.

    A network learns a few examples by heart, and then doubts new ones of their class. Few groups earn small offsets.
    """
    classes, kinds, counts = np.unique(truth.astype(int), return_inverse=True, return_counts=True)
    offsets = np.zeros(logits.shape[1])
    if len(classes) < 2:
        return offsets
    evidence = hmean([len(np.unique(groups[kinds == kind])) for kind in range(len(classes))])
    weights, rows = evidence / counts[kinds], np.arange(len(truth))

    def surprise(own: np.ndarray) -> float:
        fit = weights @ log_softmax(logits[:, classes] + own, axis=1)[rows, kinds]
        return float(own @ own / (2 * USUAL_OFFSET**2) - fit)

    offsets[classes] = minimize(surprise, offsets[classes]).x
    return offsets


def margin(errors: np.ndarray) -> float:
    """The conformal half-width that covers 90% of new errors."""
    return float(np.sort(np.abs(errors))[min(len(errors), math.ceil(COVERAGE * (len(errors) + 1))) - 1])


def choose_band(good: np.ndarray, bad: np.ndarray, pass_at_most: float | None = None) -> Band:
    """Thresholds from the defect log-odds of held-out good and bad images.

    The cut that costs least is widened into the gap around it, and over some of the overlap above it.
    """
    if not len(good) or not len(bad):
        return Band(0.02, 0.9)  # nothing to measure by, so only the surest pass
    good, bad = np.sort(good.clip(-SUREST, SUREST)), np.sort(bad.clip(-SUREST, SUREST))
    scores = np.sort(np.concatenate([good, bad]))
    # A cut just above each score passes all up to it. Passing nothing, or everything, is never a choice.
    cuts = np.unique(scores)[:-1] if scores[0] < scores[-1] else scores[:1]
    escapes, stops = bad.searchsorted(cuts, "right") / len(bad), 1 - good.searchsorted(cuts, "right") / len(good)
    below = cuts[(ESCAPE_COST * escapes + stops).argmin()]
    above = scores[min(scores.searchsorted(below, "right"), len(scores) - 1)]
    # Each edge moves a little into the gap, or every new part just beyond the old extremes would go to review.
    slack = (above - below) / 4
    low = min(below + slack if pass_at_most is None else pass_at_most, 0.0)
    reviewed = scores[min(scores.searchsorted(below, "right") + int(REVIEW_SHARE * len(scores)), len(scores) - 1)]
    high = max(low, above - slack, min(reviewed, good[-1] + 1e-3))
    return Band(float(expit(low)), float(expit(high)))


def _by_part(rows: Dataset) -> list[np.ndarray]:
    """The rows of each still or video, in the order of its frames."""
    order = np.lexsort((rows.frames, rows.parts))
    return np.split(order, np.flatnonzero(np.diff(rows.parts[order])) + 1) if len(order) else []


def deciding_odds(frames: np.ndarray, rule: FileRule) -> float:
    """The highest threshold at which a still, or a video whose frames have these log-odds, is stopped."""
    run = sliding_window_view(frames, rule.min_run).min(1).max() if len(frames) >= rule.min_run else frames.max()
    share = np.sort(frames)[::-1][max(1, int(rule.max_share * len(frames))) :][:1]
    return float(max([run, *share]))


def _escape_limit(bad_parts: np.ndarray, groups: np.ndarray, max_escape: float) -> float:
    """The log-odds below which so few bad parts fall that the 95% bound on escapes holds."""
    ordered = np.sort(bad_parts)
    too_many = bisect_left(ordered, True, key=lambda odds: grouped_upper_bound(bad_parts < odds, groups) > max_escape)
    if not too_many:
        raise SettingsError(f"Too few independent bad parts were tested for --max-escape {max_escape:g}.")
    return float(ordered[too_many - 1]) - 1e-3


def calibrate(
    rows: Dataset,
    outputs: np.ndarray,
    labels: np.ndarray,
    scale: ValueScale,
    rule: FileRule,
    max_escape: float | None = None,
) -> Calibration:
    """From the outputs (n, K) and standardised labels (n, T) of held-out `rows`."""
    outputs = outputs.astype(np.float64)
    gain, offset, thresholds = np.ones(outputs.shape[1]), np.zeros(outputs.shape[1]), Thresholds()
    for column, (target, span) in enumerate(zip(rows.targets, score_slices(rows.targets), strict=True)):
        known = ~np.isnan(labels[:, column])
        answers, truth, seen = outputs[known, span], labels[known, column], rows.take(known)
        if not target.is_class:
            gain[span], offset[span] = scale.deviations[column], scale.means[column]
            # With nothing held out to measure, the spread of the labels is the only honest interval.
            errors = (answers[:, 0] - truth if known.any() else np.array([2.0])) * scale.deviations[column]
            thresholds.margins[target.name] = margin(errors)
            thresholds.file_margins[target.name] = margin(
                np.array([np.median(errors[part]) for part in _by_part(seen)] or errors)
            )
            continue
        gain[span] = 1 / temperature(answers, truth)
        weights = np.exp(class_offsets(answers * gain[span], truth, seen.groups))
        thresholds.class_weights[target.name] = tuple(weights.tolist())
        if target.good:
            passing = np.isin(target.classes, target.good)
            odds = _log_odds(answers * gain[span], passing)
            bad = ~passing[truth.astype(int)]
            parts = _by_part(seen)
            deciding = np.array([deciding_odds(odds[part], rule) for part in parts])
            is_bad = np.array([bad[part].any() for part in parts], bool)
            groups = seen.groups[[part[0] for part in parts]]
            limit = _escape_limit(deciding[is_bad], groups[is_bad], max_escape) if max_escape else None
            thresholds.bands[target.name] = choose_band(deciding[~is_bad], deciding[is_bad], limit)
    return Calibration(gain, offset, thresholds)


def align(
    calibration: Calibration, targets: Sequence[Target], folds: np.ndarray, final: np.ndarray, labels: np.ndarray
) -> None:
    """Carry a calibration from the folds' networks over to the final one, whose log-odds have a scale of their own.

    `folds` and `final` are their outputs (n, K) on the same images, which both were fitted to. The typical good and
    the typical bad image are made to score alike.
    """
    gain, offset, _ = calibration
    for target, span, truth in zip(targets, score_slices(targets), labels.T, strict=True):
        passing = np.isin(target.classes, target.good)
        sides = [np.isin(truth, np.flatnonzero(side)) for side in (passing, ~passing)]
        if not all(side.any() for side in sides):
            continue
        wanted, found = ([_log_odds(own[side, span] * gain[span], passing) for side in sides] for own in (folds, final))
        wanted_ends, found_ends = (np.array([np.median(odds) for odds in pair]) for pair in (wanted, found))
        stretch = np.clip(np.diff(wanted_ends)[0] / max(np.diff(found_ends)[0], 1e-6), 0.25, 4)
        gain[span] *= stretch
        offset[span] += ~passing * (wanted_ends.mean() - stretch * found_ends.mean())


def _log_odds(logits: np.ndarray, passing: Sequence[bool] | np.ndarray) -> np.ndarray:
    return logsumexp(logits[:, np.logical_not(passing)], axis=1) - logsumexp(logits[:, passing], axis=1)
