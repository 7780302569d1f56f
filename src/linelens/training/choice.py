"""Decides between candidates from their held-out answers, allowing for chance and for groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linelens.core.targets import Target, score_slices

CLASS_TOLERANCE = 0.01
"""A balanced accuracy this much lower still counts as no worse."""
VALUE_TOLERANCE = 0.05
"""So does a mean absolute error this share higher."""
SURE = 1.28
"""Standard errors for 90%, one-sided."""


class Errors(NamedTuple):
    """One target's error (1 - balanced accuracy, or MAE in standard deviations), as the sum of each row's share."""

    shares: np.ndarray
    weights: np.ndarray
    """How much each row counts; they sum to 1."""
    grain: float
    """The error that one more miss in every class would add: what a flawless run cannot rule out."""
    tolerance: float
    """A challenger whose error is this much higher is still no worse."""


def errors(targets: Sequence[Target], outputs: np.ndarray, labels: np.ndarray) -> list[Errors]:
    found = []
    for target, span, truth in zip(targets, score_slices(targets), labels.T, strict=True):
        known, weights = ~np.isnan(truth), np.zeros(len(truth))
        if target.is_class:
            _, kinds, counts = np.unique(truth[known], return_inverse=True, return_counts=True)
            weights[known] = 1 / (len(counts) * counts[kinds])
            misses, grain = outputs[:, span].argmax(1) != truth, float(np.linalg.norm(1 / (len(counts) * counts)))
            tolerance = CLASS_TOLERANCE
        else:
            weights[known] = 1 / max(known.sum(), 1)
            misses, grain = np.nan_to_num(np.abs(outputs[:, span.start] - truth)), 0.0
            tolerance = VALUE_TOLERANCE * float(weights @ misses) + 1e-9
        found.append(Errors(weights * misses, weights, grain, tolerance))
    return found


def ranking_errors(good: np.ndarray, bad: np.ndarray) -> Errors:
    """1 - AUROC, from anomaly scores: each bad image's share is that of the good ones which outrank it."""
    weights = np.full(len(bad), 1 / len(bad))
    return Errors(weights * (good >= bad[:, None]).mean(1), weights, 0.5 / len(bad), CLASS_TOLERANCE)


class Gap(NamedTuple):
    """How much higher a challenger's error is, per target, in units of the tolerance."""

    estimate: np.ndarray
    doubt: np.ndarray

    def no_worse(self, sure: float = SURE) -> bool:
        return bool((self.estimate + sure * self.doubt <= 1).all())

    @property
    def clearly_better(self) -> bool:
        """Better over all targets together, and not clearly worse on any."""
        overall = self.estimate.sum() + SURE * np.linalg.norm(self.doubt) < 0
        return bool(overall and (self.estimate - SURE * self.doubt <= 1).all())


def gap(challenger: list[Errors], holder: list[Errors], groups: np.ndarray) -> Gap:
    """A paired comparison on the same rows, in which a group's rows count as one observation."""
    numbers = np.unique(groups, return_inverse=True)[1]
    estimates, doubts = [], []
    for new, old in zip(challenger, holder, strict=True):
        difference = new.shares - old.shares
        by_group = np.bincount(numbers, difference - new.weights * difference.sum())
        estimates.append(difference.sum() / old.tolerance)
        doubts.append(np.hypot(np.linalg.norm(by_group), new.grain) / old.tolerance)
    return Gap(np.array(estimates), np.array(doubts))


def acceptable(measured: Sequence[list[Errors]], groups: np.ndarray, sure: float = SURE) -> list[int]:
    """The places of the best and of those shown to be no worse. The first is the best until one is clearly better."""
    best = 0
    for place, own in enumerate(measured):
        best = place if gap(own, measured[best], groups).clearly_better else best
    return [
        place for place, own in enumerate(measured) if place == best or gap(own, measured[best], groups).no_worse(sure)
    ]
