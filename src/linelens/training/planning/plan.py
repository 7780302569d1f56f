"""Everything that is decided before training: the audited data, how it is read, and how it is split."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from msgspec import structs

from linelens.core.console import say
from linelens.core.errors import DataError, SettingsError
from linelens.core.files import StrPath
from linelens.core.targets import has_nothing_to_name
from linelens.data.audit import Audit, audit
from linelens.data.dataset import Dataset
from linelens.data.read import read_together
from linelens.data.rules import with_rules
from linelens.evaluation.bounds import parts_needed
from linelens.frames.view import View
from linelens.networks.base import good_and_bad
from linelens.networks.registry import family_of
from linelens.runtime.allowance import parse_allow
from linelens.runtime.card import Card
from linelens.training.planning.earlier import in_groups_of
from linelens.training.planning.ignored import read_ignored
from linelens.training.planning.splitting import (
    Fold,
    can_calibrate,
    folds_of,
    groups_per_class,
    independent_bad_parts,
    rows_for_test,
)
from linelens.training.settings import Settings

GOOD_FRAMES, STRETCH = 1500, 20
"""From good parts alone, about this many frames of videos are used, this many in a row."""


@dataclass(frozen=True)
class Plan:
    sources: tuple[str, ...]
    audit: Audit
    """Of all the data, the test part included."""
    rows: np.ndarray
    """The audit's rows that training may use."""
    dataset: Dataset
    """Those rows, with the classes that can be learned. Folds index it."""
    folds: list[Fold]
    """One validation set, or several folds of cross-validation, after which the model is fitted to all rows."""
    test_rows: np.ndarray
    """The audit's rows that are used for neither fitting, selection nor calibration."""
    view: View
    """At full resolution: each network chooses its own size."""
    ignored: bytes = b""
    """As in the card."""

    @cached_property
    def test(self) -> Dataset | None:
        return self.audit.dataset.take(self.test_rows) if len(self.test_rows) else None

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return self.audit.fingerprints[self.rows]

    @cached_property
    def crop_hw(self) -> tuple[int, int]:
        """The size of a typical crop."""
        height, width = self.view.crop_hw or np.median(self.audit.sizes_hw[self.rows], axis=0)
        return int(height), int(width)

    @property
    def cross_validated(self) -> bool:
        return len(self.folds) > 1

    @property
    def key(self) -> str:
        """Changes whenever the images, labels or split do."""
        arrays = [self.fingerprints, self.dataset.labels, *(fold.held for fold in self.folds)]
        masks = [(mask, mask.stat().st_mtime_ns) for mask in self.dataset.masks if mask]
        places = ascii([masks, self.dataset.shapes.tolist()]).encode() + self.ignored
        return hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays)) + places).hexdigest()

    def describe(self) -> str:
        if self.cross_validated:
            text = f"Few independent groups, so {len(self.folds)}-fold cross-validation on {len(self.dataset):,} images"
        else:
            text = f"Fitting on {len(self.folds[0].fitted):,} images, validating on {len(self.folds[0].held):,}"
        return f"{text}; testing on {len(self.test):,}." if self.test else f"{text}."


def check_plan(plan: Plan, settings: Settings) -> None:
    dataset = plan.dataset
    if min(len(fold.fitted) for fold in plan.folds) < 2 or max(groups_per_class(dataset), default=2) < 2:
        raise DataError(
            f"{dataset.source} has too few independent parts to both train and test a model. Give at least two "
            "images, videos or groups of a class, or accept a flattering figure with --set split=frame."
        )
    fitted = dataset if plan.cross_validated else dataset.take(plan.folds[0].fitted)
    for target, column in zip(dataset.targets, fitted.labels.T, strict=True):
        kinds = np.unique(column[~np.isnan(column)])
        if target.good and not np.isin(target.good, np.take(target.classes, kinds.astype(int))).any():
            raise DataError(f"None of the training images is of a good class of {target.name}.")
        if len(kinds) < 2 and not target.good:
            hint = " If they all show good parts, name their class with --good." * target.is_class
            raise DataError(
                f"{target.name} needs two different labels among the training images, and has {len(kinds)}.{hint}"
            )
    if any(target.good for target in dataset.targets):
        good = good_and_bad(torch.from_numpy(dataset.labels), dataset.targets)[0].numpy()
        if not all(good[fold.fitted].any() for fold in plan.folds):
            raise DataError(
                f"{dataset.source} needs good parts from at least two images, videos or groups: some to learn from, "
                "and others to set the thresholds. A good part has a good class for every target that --good names."
            )
    checks_anomalies = settings.learn_flaws and family_of(settings.model).sees_everywhere
    if parse_allow(settings.allow, dataset.targets) and not checks_anomalies:
        raise SettingsError("--allow needs an anomaly check, which this model would lack. Choose another --model.")
    if settings.max_escape:
        needed = parts_needed(settings.max_escape)
        held = dataset.take(np.concatenate([fold.held for fold in plan.folds]))
        testable = np.concatenate([fold.testable(dataset.targets, dataset.labels) for fold in plan.folds])
        found = independent_bad_parts(replace(held, labels=testable))
        if found < needed:
            raise SettingsError(
                f"--max-escape {settings.max_escape:g} cannot be shown with these data: it takes {needed} independent "
                f"defective parts without a miss, and these are worth {found}. Collect more, or allow more escapes."
            )


def _without_absent_classes(dataset: Dataset, present: np.ndarray) -> Dataset:
    """A defect class that none of the `present` rows shows cannot be learned. Only the test knows it."""
    targets, labels = list(dataset.targets), dataset.labels.copy()
    drawn = {shape.label for shapes in dataset.shapes[present] for shape in shapes or ()}
    for column, target in enumerate(dataset.targets):
        own = dataset.labels[:, column]
        names = [name for n, name in enumerate(target.classes) if name in (*target.good, *drawn) or n in own[present]]
        if names:
            targets[column], labels[:, column] = structs.replace(target, classes=tuple(names)), np.nan
            for number, name in enumerate(names):
                labels[own == target.classes.index(name), column] = number
    shapes = dataset.shapes.copy()
    for row in np.flatnonzero(~present):
        shapes[row] = shapes[row] and tuple(shape for shape in shapes[row] if shape.label in drawn)
    return replace(dataset, targets=tuple(targets), labels=labels, shapes=shapes)


def _test_rows(found: Audit, settings: Settings, earlier: Card | None) -> np.ndarray:
    test = rows_for_test(found.dataset, settings)
    if earlier is None or np.isin(found.dataset.splits, ("test", "val")).any():
        return test
    if settings.split == "frame" and earlier.test_fingerprints:
        return np.isin(found.fingerprints, np.frombuffer(earlier.test_fingerprints, "<u8"))
    if earlier.test_fingerprints:
        return in_groups_of(found, earlier.test_fingerprints)
    return test & ~in_groups_of(found, earlier.fingerprints)


def _stretches(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Of long videos of good parts, stretches from all through them. More frames would only take longer."""
    stills = dataset.is_still[rows]
    every = max(1, -(-np.count_nonzero(~stills) // GOOD_FRAMES))
    return rows[stills | (dataset.frames[rows] // STRETCH % every == 0)]


def how_seen(usable: Audit, settings: Settings, earlier: Card | None = None) -> tuple[View, bytes]:
    """A plan's `view` and `ignored`."""
    view = usable.view(settings.roi, settings.bit_depth, settings.channels)
    if settings.ignore:
        return view, read_ignored(settings.ignore, view)
    if (
        earlier
        and earlier.ignored
        and (earlier.view.roi_xywh, earlier.view.source_hw) != (view.roi_xywh, view.source_hw)
    ):
        raise SettingsError("The earlier model's --ignore mask is for another size or --roi. Give --ignore again.")
    return view, earlier.ignored if earlier else b""


def plan_run(data: StrPath | Sequence[StrPath], settings: Settings, earlier: Card | None = None) -> Plan:
    """Read, audit and split the data. Raises DataError or SettingsError for what would spoil training.

    Groups keep the side of the split that they had for an `earlier` model.
    """
    paths = [data] if isinstance(data, str | os.PathLike) else data
    options = {key: getattr(settings, key) for key in ("targets", "group", "good", "all_good", "encoding")}
    dataset = read_together(paths, **options)
    found = audit(replace(dataset, targets=with_rules(dataset.targets, (), settings.limit)), settings.bayer)
    found.require_trainable()
    test = _test_rows(found, settings, earlier)
    unused, supplied = test | np.isnan(found.dataset.labels).all(axis=1), found.dataset.splits == "val"
    if unused.all():
        raise DataError(f"{dataset.source} has no labelled images outside its test split.")
    learned = _without_absent_classes(found.dataset, ~unused & ~supplied)
    if (supplied & ~test).any() and not can_calibrate(learned.take(supplied)):
        say("The supplied validation split lacks good parts, bad parts or a target's labels, so it is left out.")
        unused |= supplied
    rows = np.flatnonzero(~unused)
    if settings.max_frames:
        rows = np.sort(np.random.default_rng(settings.seed).permutation(rows)[: settings.max_frames])
    elif has_nothing_to_name(learned.targets):
        rows = _stretches(learned, rows)
    sources, dataset = tuple(str(Path(path).absolute()) for path in paths), learned.take(rows)
    seen = how_seen(found.take(rows), settings, earlier)
    plan = Plan(sources, found, rows, dataset, folds_of(dataset, settings), np.flatnonzero(test), *seen)
    check_plan(plan, settings)
    return plan
