"""Which rows are fitted, which are held out to choose and calibrate, and which are kept for the test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linelens.core.errors import SettingsError
from linelens.core.targets import Target, can_pass
from linelens.data.dataset import Dataset
from linelens.data.splits import folds, hold_out
from linelens.evaluation.answers import any_bad, breaks_rule
from linelens.evaluation.bounds import independent_trials, parts_needed
from linelens.training.settings import Settings

MANY_GROUPS, MANY_PER_CLASS = 1000, 100
"""With fewer groups than these, one held-out set would say too little, and training could not spare it."""
FEW_GROUPS, FEW_PARTS = 25, 500
"""Below both, five folds let each fit see more groups. With many parts, the time for each fit matters more."""


class Fold(NamedTuple):
    fitted: np.ndarray
    held: np.ndarray

    def testable(self, targets: Sequence[Target], labels: np.ndarray) -> np.ndarray:
        """The held rows' labels, with NaN for a class that the fitted rows lack."""
        held = labels[self.held]
        for column, target in enumerate(targets):
            if target.is_class:
                held[~np.isin(held[:, column], labels[self.fitted, column]), column] = np.nan
        return held


def groups_per_class(dataset: Dataset) -> list[int]:
    return [
        len(np.unique(dataset.groups[column == label]))
        for target, column in zip(dataset.targets, dataset.labels.T, strict=True)
        for label in range(len(target.classes))
    ]


def _is_large(dataset: Dataset) -> bool:
    counts = [count for count in groups_per_class(dataset) if count]
    return len(np.unique(dataset.groups)) >= MANY_GROUPS and min(counts, default=MANY_PER_CLASS) >= MANY_PER_CLASS


def _share(dataset: Dataset) -> float:
    return 0.1 if len(dataset) >= 4000 else 0.15


def rows_for_test(dataset: Dataset, settings: Settings) -> np.ndarray:
    """Without a supplied test split, a supplied validation split serves as one: the headline must choose nothing."""
    for name in ("test", "val"):
        if (dataset.splits == name).any():
            return dataset.splits == name
    if settings.split == "frame":
        return hold_out(dataset, 0.2, settings.seed, by_frame=True)
    free, test = dataset.splits == "", np.zeros(len(dataset), bool)
    if free.any() and (settings.folds == 1 or (settings.folds is None and _is_large(dataset))):
        test[free] = hold_out(dataset.take(free), _share(dataset), settings.seed)
    return test if _shows_max_escape(dataset.take(~test), settings) else np.zeros_like(test)


def _shows_max_escape(dataset: Dataset, settings: Settings) -> bool:
    return not settings.max_escape or independent_bad_parts(dataset) >= parts_needed(settings.max_escape)


def can_calibrate(validation: Dataset) -> bool:
    """Whether every target has labels here, and every rule has the good and the bad parts that training has."""
    for target, column in zip(validation.targets, validation.labels.T, strict=True):
        labels = np.unique(column[~np.isnan(column)])
        sides = {name in target.good for name in target.classes}
        if not len(labels) or (target.good and {target.classes[int(n)] in target.good for n in labels} != sides):
            return False
    return True


def independent_bad_parts(dataset: Dataset) -> int:
    """What the parts that break a rule are worth as evidence, when a group counts for less than its size."""
    if not can_pass(dataset.targets):
        raise SettingsError(
            "--max-escape sets the threshold between good and bad parts, so it needs --good or --limit."
        )
    ruled = zip(dataset.targets, dataset.labels.T, strict=True)
    flags = [breaks_rule(target, column) for target, column in ruled if target.good or target.has_limit]
    bad = dataset.take(any_bad(np.stack(flags, 1)) == 1)
    return int(independent_trials(bad.groups[np.unique(bad.parts, return_index=True)[1]]))


def folds_of(dataset: Dataset, settings: Settings) -> list[Fold]:
    held, seed = dataset.splits == "val", settings.seed + 1
    if not held.any() and (
        settings.folds == 1 or settings.split == "frame" or (not settings.folds and _is_large(dataset))
    ):
        held = hold_out(dataset, _share(dataset), seed, by_frame=settings.split == "frame")
        if not (_shows_max_escape(dataset.take(held), settings) and can_calibrate(dataset.take(held))):
            held[:] = False  # cross-validation lets every bad part count
    if held.any():
        return [Fold(np.flatnonzero(~held), np.flatnonzero(held))]
    few = len(np.unique(dataset.groups)) < FEW_GROUPS and len(np.unique(dataset.parts)) < FEW_PARTS
    count = settings.folds if (settings.folds or 0) > 1 else 5 if few else 3
    numbers = folds(dataset, count or 0, seed)
    return [Fold(np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)) for fold in np.unique(numbers)]
