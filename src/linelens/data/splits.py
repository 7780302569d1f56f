"""Splits that keep groups whole, and give each side its share of every class and of every range of values."""

from dataclasses import dataclass

import numpy as np

from linelens.data.dataset import Dataset


@dataclass
class _Groups:
    of_row: np.ndarray
    sizes: np.ndarray
    members: list[np.ndarray]
    """For each class of each target, rarest first: the groups that hold it."""
    strata: list[list[int]]
    """The groups by their rarest class. Within a stratum, neighbours are alike in their other labels."""


def _gather(dataset: Dataset, groups: np.ndarray, stride: float, rng: np.random.Generator) -> _Groups:
    """`stride` is the number of neighbouring groups from which one is drawn."""
    _, of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count = len(sizes)
    members, class_keys, value_keys = [], [], []
    for number, (target, column) in enumerate(zip(dataset.targets, dataset.labels.T, strict=True)):
        known = ~np.isnan(column)
        weights = np.bincount(of_row[known], minlength=count)
        means = np.bincount(of_row[known], column[known], count) / np.maximum(weights, 1)
        means[weights == 0] = np.inf
        if target.is_class:
            members += [np.unique(of_row[rows]) for rows in dataset.members(number) if rows.any()]
            class_keys.append(means.round())
        else:
            value_keys.append(means)
    members.sort(key=len)
    stratum = np.full(count, len(members))
    for number in reversed(range(len(members))):
        stratum[members[number]] = number
    # Values are ranked into bins of a few groups, and the seed decides the order within a bin.
    bins = max(1.0, count / (stride * max(len(members), 1))) ** (1 / max(len(value_keys), 1))
    bin_keys = [np.searchsorted(np.sort(means), means) * round(bins) // max(count, 1) for means in value_keys]
    order = np.lexsort((rng.random(count), *bin_keys[::-1], *class_keys[::-1], stratum))
    strata = np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)
    return _Groups(of_row, sizes, members, [part.tolist() for part in strata if len(part)])


def hold_out(dataset: Dataset, share: float, seed: int, *, by_frame: bool = False) -> np.ndarray:
    """A boolean mask of about `share` of the frames, in whole groups unless `by_frame`.

    Every class keeps a group in the remainder, and has one held out if it can spare it. So the mask is empty when
    no group can be spared.
    """
    if not 0 <= share < 1:
        raise ValueError(f"The share to hold out must be at least 0 and below 1, not {share}.")
    if share == 0 or len(dataset) == 0:
        return np.zeros(len(dataset), bool)
    rng = np.random.default_rng(seed)
    groups = _gather(dataset, np.arange(len(dataset)) if by_frame else dataset.groups, 1 / share, rng)
    sizes = groups.sizes.tolist()
    held = np.zeros(len(sizes), bool)
    classes_of: list[list[int]] = [[] for _ in sizes]
    for number, members in enumerate([*groups.members, np.arange(len(sizes))]):
        for group in members.tolist():
            classes_of[group].append(number)
    left = [*map(len, groups.members), len(sizes)]

    def hold(group: int) -> bool:
        if held[group] or any(left[number] == 1 for number in classes_of[group]):
            return False
        for number in classes_of[group]:
            left[number] -= 1
        held[group] = True
        return True

    owed = 0.0
    for stratum in groups.strata:
        due = owed + share * sum(sizes[group] for group in stratum)
        credit, taken = owed, 0
        for group in stratum:
            credit += share * sizes[group]
            if 2 * min(credit, due) >= sizes[group] and hold(group):
                credit, due, taken = credit - sizes[group], due - sizes[group], taken + 1
        if not taken:
            spare = sorted(rng.permutation(stratum).tolist(), key=lambda group: abs(sizes[group] - due))
            due -= next((sizes[group] for group in spare if hold(group)), 0)
        # Rounding carries over to the next class, but one huge group must not starve it.
        owed = float(np.clip(due, -np.median(groups.sizes), np.median(groups.sizes)))
    return held[groups.of_row]


def folds(dataset: Dataset, k: int, seed: int) -> np.ndarray:
    """Each frame's fold, from 0 to k - 1. A class's groups are spread over the folds. A fold may be empty."""
    if k < 2:
        raise ValueError(f"Cross-validation needs at least 2 folds, not {k}.")
    rng = np.random.default_rng(seed)
    groups = _gather(dataset, dataset.groups, k, rng)
    sizes = groups.sizes.tolist()
    fold_of = np.zeros(len(sizes), np.int64)
    totals = [0] * k
    for stratum in groups.strata:
        shares = [0] * k
        for start in range(0, len(stratum), k):
            # Of k neighbours, the largest goes to the fold that has least of this class.
            for group in sorted(stratum[start : start + k], key=lambda group: -sizes[group]):
                fold_of[group] = fold = min(zip(shares, totals, range(k), strict=True))[2]
                shares[fold] += sizes[group]
                totals[fold] += sizes[group]
    return fold_of[groups.of_row]
