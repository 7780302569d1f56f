"""Whether the background or the overall light gives the labels away, so that a model need not look at the part."""

from typing import Any

import numpy as np

from linelens.data.dataset import Dataset
from linelens.frames.opencv import opencv

CLUES = {"the four corners": slice(0, 8), "the overall brightness": slice(8, 9)}
"""Where each lies in the answer of `lighting`."""
LIGHTING_LENGTH = 9
_CORNER = 8
"""A corner is this fraction of each side."""
_NEIGHBOURS, _MOST_PER_CLASS = 7, 1000
_TELLING = 0.7
"""The balanced accuracy from which a clue is reported. Guessing gives 0.5."""
_SIGMAS = 4.0
"""How far above guessing it must also be, in standard errors, since small sets agree with anything by chance."""


def lighting(small: np.ndarray) -> list[float]:
    """Each corner's mean and spread, then the median, of a square grey thumbnail. A defect hardly moves the median."""
    side = len(small) // _CORNER
    ends = slice(side), slice(-side, None)
    corners = [value.item() for y in ends for x in ends for value in opencv().meanStdDev(small[y, x])]
    sample = small[::2, ::2].flatten()
    sample.partition(sample.size // 2)
    return [*corners, float(sample[sample.size // 2])]


def find_shortcuts(dataset: Dataset, lightings: np.ndarray, usable: np.ndarray) -> list[dict[str, Any]]:
    """For each class target and clue, the class that the clue tells best from the others, if it does so well.

    `lightings` (N, LIGHTING_LENGTH) are read where `usable` (N,) is set.
    """
    found = []
    for target, column in zip(dataset.targets, dataset.labels.T, strict=True):
        rows = _one_per_group(dataset.groups, column, usable) if target.is_class else np.empty(0, np.int64)
        labels = column[rows].astype(np.int64)
        if len(np.unique(labels)) < 2 or len(rows) <= _NEIGHBOURS:
            continue
        for clue, span in CLUES.items():
            neighbours = labels[_nearest(lightings[rows, span], dataset.groups[rows])]
            scores = {label: _accuracy(labels == label, neighbours == label) for label in np.unique(labels).tolist()}
            best = max(scores, key=scores.__getitem__)
            if scores[best] >= _TELLING:
                name, accuracy = target.classes[best], round(scores[best], 3)
                found.append({"target": target.name, "class": name, "clue": clue, "balanced_accuracy": accuracy})
    return found


def _one_per_group(groups: np.ndarray, column: np.ndarray, usable: np.ndarray) -> np.ndarray:
    rng, chosen = np.random.default_rng(0), [np.empty(0, np.int64)]
    for label in np.unique(column[usable & ~np.isnan(column)]):
        rows = rng.permutation(np.flatnonzero(usable & (column == label)))
        chosen.append(rng.permutation(rows[np.unique(groups[rows], return_index=True)[1]])[:_MOST_PER_CLASS])
    return rng.permutation(np.concatenate(chosen))[: 3 * _MOST_PER_CLASS]  # Shuffled, so that ties favour no class.


def _nearest(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(N, _NEIGHBOURS) rows of the nearest points in other groups."""
    points = ((points - points.mean(axis=0)) / points.std(axis=0).clip(1e-6)).astype(np.float32)
    apart = np.square(points).sum(axis=1) - 2 * points @ points.T
    apart[groups[:, None] == groups] = np.inf
    return np.argpartition(apart, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]


def _accuracy(members: np.ndarray, votes: np.ndarray) -> float:
    """The balanced accuracy of calling a row a member if its neighbours are so unusually often; 0 if it may be luck."""
    called = votes.mean(axis=1) > members.mean()
    accuracy = (called[members].mean() + 1 - called[~members].mean()) / 2
    error = np.sqrt(1 / members.sum() + 1 / (~members).sum()) / 4
    return float(accuracy) if accuracy - 0.5 > _SIGMAS * error else 0.0
