"""From one row of the graph to a Result: read the targets' answers, then ask each of the card's checks.

A row starts with each target's class probabilities or value, and the novelty.
Plain Python on floats is several times faster than NumPy for a single row, and fast enough for batches.
"""

import math
from collections.abc import Collection, Sequence
from operator import mul

from linelens.core.errors import ModelFileError
from linelens.core.targets import can_pass, score_slices
from linelens.runtime.card import Card, Check
from linelens.runtime.checks import CHECKS
from linelens.runtime.result import Result

NO_RULE = "the model has no rule for passing"


class Judge:
    """Applies one card's checks."""

    def __init__(self, card: Card, name: str = "the model") -> None:
        if unknown := [check.name for check in card.checks if check.name not in CHECKS]:
            raise ModelFileError(f"{name} has the check {unknown[0]!r}, which this linelens lacks. Upgrade linelens.")
        spans, thresholds = list(zip(card.targets, score_slices(card.targets), strict=True)), card.thresholds
        self._classes = [
            (
                target,
                span,
                [column for column, label in enumerate(target.classes) if label not in target.good],
                thresholds.class_weights.get(target.name),
            )
            for target, span in spans
            if target.is_class
        ]
        self._values = [
            (target.name, span.start, thresholds.margins.get(target.name, 0.0), target.count)
            for target, span in spans
            if not target.is_class
        ]
        self._novelty = spans[-1][1].stop
        self._anomaly = next((check.column for check in card.checks if check.name == "anomaly"), self._novelty)
        self._rules = [(check, CHECKS[check.name](check, card)) for check in card.checks]
        self._can_pass = can_pass(card.targets)

    def __call__(
        self,
        scores: Sequence[float],
        file: str = "",
        frame: int = 0,
        time_s: float | None = None,
        excused: Collection[Check] = (),
    ) -> Result:
        """`excused` checks are not asked."""
        if not math.isfinite(sum(scores)):
            return Result("fault", "the model's answer is not a number", file=file, frame=frame, time_s=time_s)
        outputs: dict[str, str | float] = {}
        confidence, risks, intervals = {}, {}, {}
        for target, span, bad, weights in self._classes:
            name, chances = target.name, scores[span]
            weighed = list(map(mul, chances, weights)) if weights else chances
            best = weighed.index(max(weighed))
            confidence[name], outputs[name] = chances[best], target.classes[best]
            if target.good:
                risks[name] = sum([chances[column] for column in bad], 0.0)
        for name, column, margin, count in self._values:
            value, low, high = scores[column], scores[column] - margin, scores[column] + margin
            if count:
                value, low, high = (float(max(0, round(one))) for one in (value, low, high))
            outputs[name], intervals[name] = value, (low, high)
        novelty, anomaly = scores[self._novelty], scores[self._anomaly]
        result = Result(
            "pass", "", outputs, confidence, intervals, risks, novelty, scores, file, frame, time_s, anomaly
        )
        for check, rule in self._rules:
            if not excused or check not in excused:
                rule(scores, result)
        if not self._can_pass and result.verdict == "pass":
            result.verdict, result.reason = "unjudged", NO_RULE
        return result
