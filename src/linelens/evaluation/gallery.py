"""Chooses the report's pictures, and draws them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from linelens.core.layout import number
from linelens.data.pixels import iter_batches
from linelens.evaluation.answers import Answers, breaks_rule
from linelens.evaluation.pictures import Picture, fitted
from linelens.evaluation.scoring import Evaluation
from linelens.frames.frame import Frame
from linelens.frames.view import to_display
from linelens.runtime.describe import told
from linelens.runtime.model import Model
from linelens.runtime.result import Result

_EXAMPLES, _MISTAKES = 6, 9


@dataclass
class Item:
    name: str
    label: str
    result: Result
    picture: Picture
    heat: Picture | None = None


def galleries(model: Model, evaluation: Evaluation) -> tuple[list[Item], list[Item]]:
    """Examples of each class as the network sees them, and the worst answers with their heat maps."""
    images, dataset, view = evaluation.images, evaluation.dataset, model.card.view
    examples, mistakes = _examples(images, dataset.parts), _mistakes(images, dataset.parts)
    rows = np.unique([*examples, *mistakes]).astype(np.int64)
    frames = chain.from_iterable(load() for load in iter_batches(dataset.take(rows), grey=model.grey))
    seen, worst = {}, {}
    for row, frame in zip(rows.tolist(), frames, strict=True):
        if frame.pixels is None:
            continue
        name, result = _name(frame, not dataset.is_still[row]), images.results[row]
        if row in examples:
            prepared = to_display(model.prepare(frame).clip(0, 255).astype(np.uint8), view)
            seen[row] = Item(name, _label(images, row, 0), result, fitted(prepared))
        if row in mistakes:
            target, explanation = images.targets[mistakes[row]].name, model.explain(frame)
            label = f"{_label(images, row, mistakes[row])}, predicted {told(result, target)}"
            worst[row] = Item(name, label, result, fitted(explanation.picture()), fitted(explanation.overlay(target)))
    return [seen[row] for row in examples if row in seen], [worst[row] for row in mistakes if row in worst]


def _name(frame: Frame, in_video: bool) -> str:
    return "/".join(Path(frame.file).parts[-2:]) + (f", frame {frame.index}" if in_video else "")


def _label(images: Answers, row: int, column: int) -> str:
    target, truth = images.targets[column], images.truth[row, column]
    if np.isnan(truth):
        return "not labelled"
    return target.classes[int(truth)] if target.is_class else f"{target.name} {number(truth)}"


def _in_turn(rankings: Iterable[np.ndarray], parts: np.ndarray, count: int) -> dict[int, int]:
    """The top rows of each ranking in turn, with the ranking's number; at most two frames of any video."""
    chosen: dict[int, int] = {}
    shown: Counter[int] = Counter()
    for rows in zip_longest(*(ranking.tolist() for ranking in rankings)):
        for place, row in enumerate(rows):
            if row is not None and row not in chosen and shown[parts[row]] < 2:
                chosen[row] = place
                shown[parts[row]] += 1
            if len(chosen) == count:
                return chosen
    return chosen


def _examples(images: Answers, parts: np.ndarray) -> list[int]:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(images.verdicts != "fault"))
    codes = np.nan_to_num(images.truth[rows, 0], nan=-1) * images.targets[0].is_class
    return list(_in_turn([rows[codes == code] for code in np.unique(codes)], parts, _EXAMPLES))


def _mistakes(images: Answers, parts: np.ndarray) -> dict[int, int]:
    """Rows, with the target that each is shown for: escapes first, then wrong answers, then the least sure."""
    rankings, passed = [], images.verdicts == "pass"
    for column, target in enumerate(images.targets):
        truth, predicted = images.truth[:, column], images.predicted(column)
        badness = np.abs(truth - predicted)
        if target.is_class:
            sure = np.array([result.confidence.get(target.name, np.nan) for result in images.results])
            badness = np.where(badness == 0, 1 - sure, np.sign(badness) + sure)
        escaped = passed & (breaks_rule(target, truth) == 1) & bool(target.good or target.has_limit)
        ranking = np.lexsort((-badness, ~escaped))
        rankings.append(ranking[~np.isnan(badness[ranking])])
    return _in_turn(rankings, parts, _MISTAKES)
