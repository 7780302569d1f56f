"""Metrics on arrays. Rows whose truth is NaN are ignored, and a figure that has no meaning is NaN."""

import math

import numpy as np
from numpy.typing import ArrayLike


def _labelled(truth: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth, predicted = np.asarray(truth, np.float64), np.asarray(predicted, np.float64)
    known = ~np.isnan(truth)
    return truth[known], predicted[known]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)


def confusion(truth: ArrayLike, predicted: ArrayLike, classes: int | None = None) -> np.ndarray:
    """Counts (classes, classes) from class indices: a row per true class, a column per predicted one."""
    rows, columns = (side.astype(np.int64) for side in _labelled(truth, predicted))
    size = classes or int(max(rows.max(initial=0), columns.max(initial=0))) + 1
    return np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)


def precision(counts: np.ndarray) -> np.ndarray:
    """By class of a confusion matrix; NaN for a class that was never predicted."""
    return _ratio(counts.diagonal(), counts.sum(axis=0))


def recall(counts: np.ndarray) -> np.ndarray:
    """By class of a confusion matrix; NaN for a class that never occurred."""
    return _ratio(counts.diagonal(), counts.sum(axis=1))


def f1(counts: np.ndarray) -> np.ndarray:
    """By class of a confusion matrix; NaN for a class that neither occurred nor was predicted."""
    return _ratio(2 * counts.diagonal(), counts.sum(axis=0) + counts.sum(axis=1))


def balanced_accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The mean recall of the classes that occur (weld paper, Eq. 4), from class indices."""
    counts = confusion(truth, predicted)
    return float(np.nanmean(recall(counts))) if counts.any() else math.nan


def r2(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The coefficient of determination (Eq. 5); NaN when the truth does not vary."""
    truth, predicted = _labelled(truth, predicted)
    if not len(truth) or truth.min() == truth.max():
        return math.nan
    return float(1 - np.square(truth - predicted).mean() / truth.var())


def mae(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The mean absolute error (Eq. 7)."""
    truth, predicted = _labelled(truth, predicted)
    return float(np.abs(truth - predicted).mean()) if len(truth) else math.nan


def average_precision(is_bad: ArrayLike, risk: ArrayLike) -> float:
    """The area under the precision-recall steps for finding bad parts. Equal risks form one step."""
    is_bad, risk = _labelled(is_bad, risk)
    if not is_bad.any():
        return math.nan
    _, step = np.unique(-risk, return_inverse=True)
    found = np.bincount(step, is_bad)
    return float((found * found.cumsum() / np.bincount(step).cumsum()).sum() / found.sum())


def auroc(is_bad: ArrayLike, score: ArrayLike) -> float:
    """The chance that a bad image scores above a good one, a tie counting half; NaN unless there are both."""
    is_bad, score = _labelled(is_bad, score)
    good, bad = np.sort(score[is_bad == 0]), score[is_bad == 1]
    if not len(good) or not len(bad):
        return math.nan
    return float((good.searchsorted(bad, "left") + good.searchsorted(bad, "right")).mean() / (2 * len(good)))
