"""Results beside their labels, per image and per part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from linelens.core.targets import Target, can_pass
from linelens.core.text import name_key
from linelens.data.dataset import Dataset
from linelens.runtime.card import Card
from linelens.runtime.per_file import FileTally
from linelens.runtime.result import Result


@dataclass(frozen=True)
class Answers:
    """Every array has one entry per result."""

    targets: tuple[Target, ...]
    """The model's targets, with classes that only the data has added at the end."""
    results: Sequence[Result]
    truth: np.ndarray
    """(N, T): a class index or a value; NaN where not known."""
    is_bad: np.ndarray
    """(N,): 1 if the labels break the model's rule, 0 if they meet it, NaN if they do not say."""
    groups: np.ndarray
    frames: np.ndarray
    """How many frames each result sums up."""

    @property
    def verdicts(self) -> np.ndarray:
        return np.array([result.verdict for result in self.results], str)

    def take(self, chosen: np.ndarray) -> "Answers":
        """Those chosen by a boolean mask."""
        results = [self.results[row] for row in np.flatnonzero(chosen).tolist()]
        arrays = (array[chosen] for array in (self.truth, self.is_bad, self.groups, self.frames))
        return Answers(self.targets, results, *arrays)

    def labelled(self, column: int) -> "Answers":
        """Those with both a label and an answer for one target."""
        return self.take(~np.isnan(self.truth[:, column]) & (self.verdicts != "fault"))

    def predicted(self, column: int) -> np.ndarray:
        """One target's answers, coded as `truth` is; NaN for a fault."""
        target = self.targets[column]
        codes: dict[str | float, float] = {name: code for code, name in enumerate(target.classes)}
        outputs = [result.outputs.get(target.name, np.nan) for result in self.results]
        return np.array([codes.get(output, output) for output in outputs], np.float64)

    def risks(self, column: int) -> np.ndarray:
        return np.array([result.risks.get(self.targets[column].name, np.nan) for result in self.results])


def breaks_rule(target: Target, truth: np.ndarray) -> np.ndarray:
    """Whether each label is a class that is not good, or a value outside its limits; NaN where not known."""
    if target.is_class:
        broken = ~np.isin(truth, [target.classes.index(name) for name in target.good])
    else:
        broken = np.array([not target.within_limits(value) for value in truth], bool)
    return np.where(np.isnan(truth), np.nan, broken)


def any_bad(flags: np.ndarray) -> np.ndarray:
    """Over the last axis: bad if any flag is, and good only if all are known to be."""
    return np.where((flags == 1).any(axis=-1), 1.0, flags.sum(axis=-1))


def has_rule(targets: Sequence[Target]) -> bool:
    return can_pass(targets) or any(target.has_limit for target in targets)


def per_image(card: Card, dataset: Dataset, results: Sequence[Result]) -> Answers:
    """Bind the dataset's targets and classes to the model's, by name. A good class of another name is the model's."""
    columns = {name_key(target.name): column for column, target in enumerate(dataset.targets)}
    truth = np.full((len(dataset), len(card.targets)), np.nan)
    targets = list(card.targets)
    for place, target in enumerate(card.targets):
        if (column := columns.get(name_key(target.name))) is None:
            continue
        labels, theirs = dataset.labels[:, column], dataset.targets[column].classes
        truth[:, place] = labels
        if target.is_class:
            names = {name_key(name): name for name in target.classes}
            for code, name in enumerate(theirs):
                if target.good and name in dataset.targets[column].good and name_key(name) not in names:
                    name = target.good[0]
                names.setdefault(name_key(name), name)
                truth[labels == code, place] = list(names).index(name_key(name))
            targets[place] = replace(target, classes=tuple(names.values()))
            for row, shapes in enumerate(dataset.shapes if column == dataset.shape_column else ()):
                # An image may show several classes, and then any of them is a right answer.
                if (answer := results[row].outputs.get(target.name)) in [shape.label for shape in shapes or ()]:
                    truth[row, place] = targets[place].classes.index(answer)
    flags = [breaks_rule(t, labels) for t, labels in zip(targets, truth.T, strict=True) if t.good or t.has_limit]
    is_bad = any_bad(np.stack(flags, axis=1)) if flags else np.full(len(dataset), np.nan)
    return Answers(tuple(targets), results, truth, is_bad, dataset.groups, np.ones(len(dataset), np.int64))


def rows_by_part(frames: np.ndarray, parts: np.ndarray) -> list[np.ndarray]:
    """The rows of each still or video, in the order of its frames."""
    order = np.lexsort((frames, parts))
    return np.split(order, np.flatnonzero(np.diff(parts[order])) + 1) if len(order) else []


def frames_by_part(images: Answers, parts: np.ndarray) -> list[np.ndarray]:
    return rows_by_part(np.array([result.frame for result in images.results]), parts)


def per_part(card: Card, images: Answers, parts: np.ndarray) -> Answers:
    """One answer for each still or video, by the card's file rule. A video with any bad frame is a bad part."""
    _, first, sizes = np.unique(parts, return_index=True, return_counts=True)
    results, truth, is_bad = [images.results[row] for row in first], images.truth[first], images.is_bad[first]
    for part, rows in enumerate(frames_by_part(images, parts)):
        if len(rows) == 1:
            continue
        tally = FileTally(card, results[part].file)
        for row in rows:
            tally.add(images.results[row])
        results[part] = tally.close().result
        truth[part] = [_steady(*pair) for pair in zip(images.targets, images.truth[rows].T, strict=True)]
        is_bad[part] = any_bad(images.is_bad[rows])
    return Answers(images.targets, results, truth, is_bad, images.groups[first], sizes)


def _steady(target: Target, labels: np.ndarray) -> float:
    """A video's label: its median value, its commonest defect, or else its commonest class."""
    labels = labels[~np.isnan(labels)]
    if not len(labels):
        return np.nan
    if target.good and (defects := breaks_rule(target, labels) == 1).any():
        labels = labels[defects]
    return float(np.bincount(labels.astype(np.int64)).argmax() if target.is_class else np.median(labels))
