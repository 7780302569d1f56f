"""Everything that is decided before training: the audited data, how it is read, and how it is split."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linelens.core.console import say
from linelens.core.errors import DataError, SettingsError
from linelens.core.files import StrPath
from linelens.core.targets import Target
from linelens.data.audit import Audit, audit
from linelens.data.dataset import Dataset
from linelens.data.read import read_together
from linelens.data.rules import with_rules
from linelens.data.splits import folds, hold_out
from linelens.evaluation.bounds import independent_trials, parts_needed
from linelens.frames.view import View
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


@dataclass(frozen=True)
class Plan:
    sources: tuple[str, ...]
    audit: Audit
    """Of all the data, the test part included."""
    view: View
    """At full resolution: each network chooses its own size."""
    crop_hw: tuple[int, int]
    """The size of a typical crop."""
    dataset: Dataset
    """What training may use. Folds index its rows."""
    fingerprints: np.ndarray
    folds: list[Fold]
    """One validation set, or several folds of cross-validation, after which the model is fitted to all rows."""
    test: Dataset | None
    """Used for neither fitting, selection nor calibration."""

    @property
    def cross_validated(self) -> bool:
        return len(self.folds) > 1

    @property
    def key(self) -> str:
        """Changes whenever the images, labels or split do."""
        arrays = [self.fingerprints, self.dataset.labels, *(fold.held for fold in self.folds)]
        masks = [(mask, mask.stat().st_mtime_ns) for mask in self.dataset.masks if mask]
        return hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays)) + ascii(masks).encode()).hexdigest()

    @property
    def test_basis(self) -> str:
        """What the test images are, in words."""
        shared = np.isin(self.test.groups, self.dataset.groups).sum() if self.test else 0
        flattery = f"; {shared:,} share an item, a video or a near copy with training, which flatters the figures"
        return "the test images, used for nothing else" + (flattery if shared else "")

    def describe(self) -> str:
        if self.cross_validated:
            text = f"Few independent groups, so {len(self.folds)}-fold cross-validation on {len(self.dataset):,} images"
        else:
            text = f"Fitting on {len(self.folds[0].fitted):,} images, validating on {len(self.folds[0].held):,}"
        return f"{text}; testing on {len(self.test):,}." if self.test else f"{text}."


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


def _test_mask(dataset: Dataset, settings: Settings) -> np.ndarray:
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
    return not settings.max_escape or _fewest_bad_groups(dataset) >= parts_needed(settings.max_escape)


def _can_calibrate(validation: Dataset) -> bool:
    """Whether every target has labels here, and every rule has both good and bad parts."""
    for target, column in zip(validation.targets, validation.labels.T, strict=True):
        labels = np.unique(column[~np.isnan(column)])
        if not len(labels) or (target.good and len({target.classes[int(n)] in target.good for n in labels}) < 2):
            return False
    return True


def _fewest_bad_groups(dataset: Dataset) -> int:
    """Of the class targets with good classes, the fewest independent bad parts that one has."""
    counts = []
    for target, column in zip(dataset.targets, dataset.labels.T, strict=True):
        if target.good:
            bad = [label for label, name in enumerate(target.classes) if name not in target.good]
            rows = dataset.take(np.isin(column, bad))
            counts.append(int(independent_trials(rows.groups[np.unique(rows.parts, return_index=True)[1]])))
    if not counts:
        raise SettingsError("--max-escape sets the threshold between good and bad classes, so it needs --good.")
    return min(counts)


def _folds(dataset: Dataset, settings: Settings) -> list[Fold]:
    held, seed = dataset.splits == "val", settings.seed + 1
    if not held.any() and (
        settings.folds == 1 or settings.split == "frame" or (not settings.folds and _is_large(dataset))
    ):
        held = hold_out(dataset, _share(dataset), seed, by_frame=settings.split == "frame")
        if not (_shows_max_escape(dataset.take(held), settings) and _can_calibrate(dataset.take(held))):
            held[:] = False  # cross-validation lets every bad part count
    if held.any():
        return [Fold(np.flatnonzero(~held), np.flatnonzero(held))]
    few = len(np.unique(dataset.groups)) < FEW_GROUPS and len(np.unique(dataset.parts)) < FEW_PARTS
    count = settings.folds if (settings.folds or 0) > 1 else 5 if few else 3
    numbers = folds(dataset, count or 0, seed)
    return [Fold(np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)) for fold in np.unique(numbers)]


def _check(plan: Plan, settings: Settings) -> None:
    dataset = plan.dataset
    if min(len(fold.fitted) for fold in plan.folds) < 2 or max(groups_per_class(dataset), default=2) < 2:
        raise DataError(
            f"{dataset.source} has too few independent parts to both train and test a model. Give at least two "
            "images, videos or groups of a class, or accept a flattering figure with --set split=frame."
        )
    fitted = dataset if plan.cross_validated else dataset.take(plan.folds[0].fitted)
    for target, column in zip(dataset.targets, fitted.labels.T, strict=True):
        kinds = np.unique(column[~np.isnan(column)])
        if len(kinds) < 2:
            raise DataError(
                f"{target.name} needs two different labels among the training images, and has {len(kinds)}."
            )
    if settings.max_escape:
        needed = parts_needed(settings.max_escape)
        held = dataset.take(np.concatenate([fold.held for fold in plan.folds]))
        testable = np.concatenate([fold.testable(dataset.targets, dataset.labels) for fold in plan.folds])
        found = _fewest_bad_groups(replace(held, labels=testable))
        if found < needed:
            raise SettingsError(
                f"--max-escape {settings.max_escape:g} cannot be shown with these data: it takes {needed} independent "
                f"defective parts without a miss, and these are worth {found}. Collect more, or allow more escapes."
            )


def plan_run(data: StrPath | Sequence[StrPath], settings: Settings) -> Plan:
    """Read, audit and split the data. Raises DataError or SettingsError for what would spoil training."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    dataset = read_together(paths, targets=settings.targets, group=settings.group)
    dataset = replace(dataset, targets=with_rules(dataset.targets, settings.good, settings.limit))
    found = audit(dataset)
    found.require_readable()
    test = _test_mask(found.dataset, settings)
    unused, supplied = test | np.isnan(found.dataset.labels).all(axis=1), found.dataset.splits == "val"
    if (supplied & ~test).any() and not _can_calibrate(found.dataset.take(supplied)):
        say("The supplied validation split lacks good parts, bad parts or a target's labels, so it is left out.")
        unused |= supplied
    rows = np.flatnonzero(~unused)
    if not len(rows):
        raise DataError(f"{dataset.source} has no labelled images outside its test split.")
    if settings.max_frames:
        rows = np.sort(np.random.default_rng(settings.seed).permutation(rows)[: settings.max_frames])
    usable = found.take(rows)
    view = usable.view(settings.roi, settings.bit_depth, settings.channels)
    height, width = view.crop_hw or np.median(usable.sizes_hw, axis=0)
    tested = found.dataset.take(test) if test.any() else None
    split = _folds(usable.dataset, settings)
    sources = tuple(str(Path(path).absolute()) for path in paths)
    plan = Plan(sources, found, view, (int(height), int(width)), usable.dataset, usable.fingerprints, split, tested)
    _check(plan, settings)
    return plan
