"""A model's mistakes, the gravest first, and which of them deserve a picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from linelens.evaluation.answers import Answers, frames_by_part
from linelens.evaluation.scored import Scored
from linelens.runtime.captions import measured
from linelens.runtime.card import Card
from linelens.runtime.result import Result

ESCAPE, FALSE_REJECT, REVIEWED = "Escape", "False reject", "Good part sent to review"
WRONG_CLASS, LARGE_ERROR = "Wrong class", "Among the largest errors"
_PICTURES = {ESCAPE: 12, FALSE_REJECT: 9, REVIEWED: 3, WRONG_CLASS: 6, LARGE_ERROR: 6}
_LARGEST_ERRORS = 3


class Mistake(NamedTuple):
    kind: str
    part: int
    """Its place in the evaluation's `parts`."""
    row: int
    """The image that shows it best."""
    target: str | None = None
    """For a wrong answer: whose."""


def labels_in_words(card: Card, answers: Answers, row: int) -> str:
    """`scratch, length 119.95`."""
    labels = [
        f"{target.name} {measured(card, target, truth)}"
        if not target.is_class
        else f"{target.name} " * (not target.good and len(answers.targets) > 1) + target.classes[int(truth)]
        for target, truth in zip(answers.targets, answers.truth[row].tolist(), strict=True)
        if not np.isnan(truth)
    ]
    return ", ".join(labels) or "nothing"


def _suspicions(card: Card, results: Sequence[Result]) -> np.ndarray:
    """From 0 to 1: how sure the model was of a defect."""
    counts = any(check.name == "anomaly" for check in card.checks)
    return np.array([max([counts * one.anomaly / (1 + abs(one.anomaly)), *one.risks.values()]) for one in results])


def _wrong_verdicts(evaluation: Scored, frames: list[np.ndarray]) -> Iterator[Mistake]:
    images, parts = evaluation.images, evaluation.parts
    suspicion, verdicts = _suspicions(evaluation.card, images.results), images.verdicts
    for kind, is_bad, verdict in ((ESCAPE, 1, "pass"), (FALSE_REJECT, 0, "reject"), (REVIEWED, 0, "review")):
        telling = 2.0 * (images.is_bad == is_bad) + 1.0 * (verdicts == verdict) + suspicion
        own = [
            Mistake(kind, part, int(frames[part][telling[frames[part]].argmax()]))
            for part in np.flatnonzero((parts.is_bad == is_bad) & (parts.verdicts == verdict)).tolist()
        ]
        yield from sorted(own, key=lambda mistake: suspicion[mistake.row], reverse=not is_bad)


def _wrong_answers(evaluation: Scored, frames: list[np.ndarray]) -> Iterator[Mistake]:
    images, parts = evaluation.images, evaluation.parts
    for column, (target, learned) in enumerate(zip(parts.targets, evaluation.card.targets, strict=True)):
        errors, by_image = (np.nan_to_num(abs(own.truth[:, column] - own.predicted(column))) for own in (parts, images))
        if len(learned.classes) == 1:
            continue
        if target.is_class:
            # Good against bad is a matter for the verdict.
            good = [target.classes.index(name) for name in target.good]
            same_side = np.isin(parts.truth[:, column], good) == np.isin(parts.predicted(column), good)
            kind, wrong = WRONG_CLASS, np.flatnonzero((errors > 0) & same_side)
        else:
            kind, wrong = LARGE_ERROR, np.argsort(-errors)[: min(_LARGEST_ERRORS, np.count_nonzero(errors))]
        for part in wrong.tolist():
            yield Mistake(kind, part, int(frames[part][by_image[frames[part]].argmax()]), target.name)


def mistakes(evaluation: Scored) -> list[Mistake]:
    """Each still or video once, under the gravest mistake that was made on it."""
    frames, found = frames_by_part(evaluation.images, evaluation.dataset.parts), dict[int, Mistake]()
    for mistake in (*_wrong_verdicts(evaluation, frames), *_wrong_answers(evaluation, frames)):
        found.setdefault(mistake.part, mistake)
    return sorted(found.values(), key=lambda mistake: list(_PICTURES).index(mistake.kind))


def pictured(listed: Sequence[Mistake], parts: Answers) -> list[Mistake]:
    """The first few of each kind. Stills of one group may be shots of one part, so only one of them is shown."""
    chosen: dict[tuple[str, bool, int], Mistake] = {}
    counts: Counter[str] = Counter()
    for mistake in listed:
        is_video = bool(parts.frames[mistake.part] > 1)
        key = mistake.kind, is_video, mistake.part if is_video else int(parts.groups[mistake.part])
        if key not in chosen and counts[mistake.kind] < _PICTURES[mistake.kind]:
            chosen[key] = mistake
            counts[mistake.kind] += 1
    return list(chosen.values())
