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


def errors(targets: Sequence[Target], outputs: np.ndarray, labels: np.ndarray) -> list[Errors]:
    found = []
    for target, span, truth in zip(targets, score_slices(targets), labels.T, strict=True):
        known, weights = ~np.isnan(truth), np.zeros(len(truth))
        if target.is_class:
            _, kinds, counts = np.unique(truth[known], return_inverse=True, return_counts=True)
            weights[known] = 1 / (len(counts) * counts[kinds])
            misses, grain = outputs[:, span].argmax(1) != truth, float(np.linalg.norm(1 / (len(counts) * counts)))
        else:
            weights[known] = 1 / max(known.sum(), 1)
            misses, grain = np.nan_to_num(np.abs(outputs[:, span.start] - truth)), 0.0
        found.append(Errors(weights * misses, weights, grain))
    return found


class Gap(NamedTuple):
    """How much higher a challenger's error is, per target, in units of the tolerance."""

    estimate: np.ndarray
    doubt: np.ndarray

    @property
    def no_worse(self) -> bool:
        return bool((self.estimate + SURE * self.doubt <= 1).all())

    @property
    def clearly_better(self) -> bool:
        """Better over all targets together, and not clearly worse on any."""
        overall = self.estimate.sum() + SURE * np.linalg.norm(self.doubt) < 0
        return bool(overall and (self.estimate - SURE * self.doubt <= 1).all())


def gap(targets: Sequence[Target], challenger: list[Errors], holder: list[Errors], groups: np.ndarray) -> Gap:
    """A paired comparison on the same rows, in which a group's rows count as one observation."""
    numbers = np.unique(groups, return_inverse=True)[1]
    estimates, doubts = [], []
    for target, new, old in zip(targets, challenger, holder, strict=True):
        tolerance = CLASS_TOLERANCE if target.is_class else VALUE_TOLERANCE * old.shares.sum() + 1e-9
        difference = new.shares - old.shares
        by_group = np.bincount(numbers, difference - new.weights * difference.sum())
        estimates.append(difference.sum() / tolerance)
        doubts.append(np.hypot(np.linalg.norm(by_group), new.grain) / tolerance)
    return Gap(np.array(estimates), np.array(doubts))
