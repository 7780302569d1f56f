"""Turns held-out outputs into calibrated confidences, 90% intervals and the thresholds of the verdict."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logsumexp, softmax
from scipy.stats import hmean, iqr

from linelens.core.targets import Target, score_slices
from linelens.data.dataset import Dataset
from linelens.evaluation.answers import rows_by_part
from linelens.evaluation.held_out import deciding_frame
from linelens.runtime.card import Band, FileRule, Thresholds
from linelens.runtime.checks.anomaly import FALSE_ALARMS, tail_threshold
from linelens.runtime.checks.classes import weights_within
from linelens.runtime.checks.limits import fit_margin
from linelens.runtime.file_rule import LOOSEST
from linelens.training.fitting.answers import Answers
from linelens.training.fitting.trial import Trial
from linelens.training.settings import Settings

ESCAPE_COST = 2.0
"""Passing 1% of the bad parts is taken to be as costly as stopping 2% of the good ones."""
NEARLY_AS_CHEAP = 0.02
"""Cuts whose costs differ by less than this cannot be told apart."""
USUAL_OFFSET = 1.0
"""The size, in log-odds, that a class's offset is expected to have."""
SUREST = 12.0
"""Log-odds beyond this are lost in float32 probabilities."""


class Calibration(NamedTuple):
    gain: np.ndarray
    """(K,): outputs * gain + offset are calibrated logits, and values in their own units."""
    offset: np.ndarray
    thresholds: Thresholds
    anomaly_scale: float = 1.0
    """The factor that brings the anomaly threshold to 1."""

    def scores(self, outputs: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
        """Outputs (n, K) as the model file gives them: probabilities for classes, and values in their units."""
        scores = outputs * self.gain + self.offset
        for target, span in zip(targets, score_slices(targets), strict=True):
            if target.is_class:
                scores[:, span] = softmax(scores[:, span], axis=1)
        return scores


def loosest_rule(settings: Settings) -> FileRule:
    """The rule for videos that thresholds are set under."""
    share = LOOSEST.max_share if settings.max_share is None else settings.max_share
    return FileRule(settings.min_run or LOOSEST.min_run, share)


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


def _share_below(scores: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The share of scores under each cut, with each score smeared by what so few of them leave uncertain."""
    width = 0.4 * max(iqr(scores) / 1.35, 0.5) * len(scores) ** -0.2
    return expit((cuts[:, None] - np.sort(scores)[:: 1 + len(scores) // 5000]) / width).mean(1)


def choose_band(good: np.ndarray, bad: np.ndarray) -> Band:
    """Thresholds from the defect log-odds of held-out good and bad parts.

    The middle half of the cuts that cost least goes to review. Where there is a gap between good and bad, that is
    the gap's middle half. Smoothing keeps the band from jumping when one score moves.
    """
    if not len(good):
        return Band(0.02, 0.9)  # nothing to measure by, so only the surest pass
    if not len(bad):  # as with a single defect, which no twin could both learn and be tested on
        return Band(float(expit(np.clip(tail_threshold(good) + 1e-3, -SUREST, 0))), 0.9)
    good, bad = good.clip(-SUREST, SUREST), bad.clip(-SUREST, SUREST)
    # Passing nothing, or everything, is never a choice.
    first, last = sorted([np.quantile(good, 0.25), np.quantile(bad, 0.75)])
    cuts = np.linspace(first, last, 400)
    costs = ESCAPE_COST * _share_below(bad, cuts) - _share_below(good, cuts)
    cheap = cuts[costs <= costs.min() + NEARLY_AS_CHEAP]
    low, high = np.interp([0.25, 0.75], [0, 1], cheap[[0, -1]])
    return Band(float(expit(min(low, 0.0))), float(expit(high)))


def frames_of_parts(rows: Dataset) -> list[np.ndarray]:
    return rows_by_part(rows.frames, rows.parts)


def _deciding(scores: np.ndarray, parts: list[np.ndarray], rule: FileRule) -> np.ndarray:
    """For each part, the highest threshold at which it is stopped."""
    return np.array([scores[part[deciding_frame(scores[part], rule) if len(part) > 1 else 0]] for part in parts])


def _anomaly_scale(answers: Answers, rows: Dataset, normal: np.ndarray, rule: FileRule) -> float:
    if "anomaly" not in answers or not normal.any():
        return 1.0
    frames = answers["anomaly"][normal, 0]
    scores = _deciding(frames, frames_of_parts(rows.take(normal)), rule)
    # Two or three videos say little of their tail. Even if each frame were a new chance of an alarm, this would do.
    threshold = min(tail_threshold(scores), tail_threshold(frames, FALSE_ALARMS * len(scores) / len(frames)))
    # Copies of one picture all score alike, and leave no tail to measure.
    return 1 / max(threshold, 1.02 * float(np.median(scores)), 0.05)


def calibrate(trial: Trial, among: np.ndarray | None = None) -> Calibration:
    """From the trial's held-out answers, or from those that the boolean mask `among` picks."""
    candidate, picked = trial.candidate, np.arange(len(trial.rows))[slice(None) if among is None else among]
    rows, labels, held = (
        candidate.plan.dataset.take(trial.rows[picked]),
        trial.labels[picked],
        trial.answers.take(picked),
    )
    outputs, scale, rule = held.outputs.astype(np.float64), candidate.scale, loosest_rule(candidate.settings)
    gain, offset, thresholds = np.ones(outputs.shape[1]), np.zeros(outputs.shape[1]), Thresholds()
    for column, (target, span) in enumerate(zip(rows.targets, score_slices(rows.targets), strict=True)):
        known = ~np.isnan(labels[:, column])
        answers, truth, seen = outputs[known, span], labels[known, column], rows.take(known)
        parts = frames_of_parts(seen)
        if not target.is_class:
            gain[span], offset[span] = scale.deviations[column], scale.means[column]
            # With nothing held out to measure, the spread of the labels is the only honest interval.
            errors = (answers[:, 0] - truth if known.any() else np.array([2.0])) * scale.deviations[column]
            thresholds.margins[target.name] = fit_margin(errors)
            steady = np.array([np.median(errors[part]) for part in parts] or errors)
            thresholds.file_margins[target.name] = fit_margin(steady)
        elif target.width > 1:
            gain[span] = 1 / temperature(answers, truth)
            logits = answers * gain[span]
            if candidate.evens_out_classes:  # its good classes and its defects weigh the same, however many each are
                sides = [name in target.good for name in target.classes]
                weights = tuple(float(sides.count(side)) for side in sides)
            else:
                weights = tuple(np.exp(class_offsets(logits, truth, seen.groups)).tolist())
            if 0 < len(target.good) < target.width:
                good = np.isin(target.classes, target.good)
                deciding = _deciding(
                    logsumexp(logits[:, ~good], axis=1) - logsumexp(logits[:, good], axis=1), parts, rule
                )
                is_bad = np.array([not good[truth[part].astype(int)].all() for part in parts], bool)
                thresholds.bands[target.name] = band = choose_band(deciding[~is_bad], deciding[is_bad])
                weights = weights_within(band, target, weights)
            thresholds.class_weights[target.name] = weights
    anomaly_scale = trial.anomaly_scale or _anomaly_scale(held, rows, candidate.normal[trial.rows[picked]], rule)
    return Calibration(gain, offset, thresholds, anomaly_scale)
