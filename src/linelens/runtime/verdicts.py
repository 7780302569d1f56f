"""The verdict rule: from one row of scores to a Result.

A row holds, for each target in order, its class probabilities or its value; then the novelty score;
then, from scouts only, the number of suspicious places that they could not visit.
Plain Python on floats is several times faster than NumPy for a single row, and fast enough for batches.
"""

import math
from collections.abc import Sequence
from operator import mul

from linelens.core.targets import Target, can_pass, score_slices
from linelens.runtime.card import Band, Thresholds
from linelens.runtime.result import Result

UNFAMILIAR = "unlike the training images"
NO_RULE = "the model has no rule for passing"


def _beyond(target: Target, value: float) -> str:
    """The limit that a value outside them breaks."""
    return f"under {target.low:g}" if target.low is not None and value < target.low else f"over {target.high:g}"


class Judge:
    """Applies the rule for one model's targets and thresholds."""

    def __init__(self, targets: Sequence[Target], thresholds: Thresholds) -> None:
        spans = list(zip(targets, score_slices(targets), strict=True))
        self._classes = [
            (
                target,
                span,
                [column for column, name in enumerate(target.classes) if name not in target.good],
                thresholds.bands.get(target.name, Band()),
                thresholds.class_weights.get(target.name),
            )
            for target, span in spans
            if target.is_class
        ]
        self._values = [
            (target, span.start, thresholds.margins.get(target.name, 0.0), target.has_limit)
            for target, span in spans
            if not target.is_class
        ]
        self._novelty_column = spans[-1][1].stop
        self._reject_novelty = thresholds.reject_novelty
        self._can_pass = can_pass(targets)

    def __call__(self, scores: Sequence[float], file: str = "", frame: int = 0, time_s: float | None = None) -> Result:
        if not math.isfinite(sum(scores)):
            return Result("fault", "the model's answer is not a number", file=file, frame=frame, time_s=time_s)
        outputs: dict[str, str | float] = {}
        confidence, risks, intervals = {}, {}, {}
        reject = doubt = ""
        for target, span, bad, band, weights in self._classes:
            name, chances = target.name, scores[span]
            weighed = list(map(mul, chances, weights)) if weights else chances
            best = weighed.index(max(weighed))
            confidence[name], outputs[name] = chances[best], target.classes[best]
            if not target.good:
                continue
            risks[name] = risk = sum([chances[column] for column in bad])
            if risk >= band.reject_from:
                defect = target.classes[max(bad, key=weighed.__getitem__)]
                reject = reject or f"{name} is {defect if best in bad else f'too likely to be {defect}'}"
            elif risk >= band.pass_below or best in bad:
                doubt = doubt or f"{name} is too close to call"
        for target, column, margin, has_limit in self._values:
            outputs[target.name] = value = scores[column]
            intervals[target.name] = low, high = value - margin, value + margin
            if not has_limit:
                continue
            if not target.within_limits(value):
                reject = reject or f"{target.name} is {_beyond(target, value)}"
            elif not (target.within_limits(low) and target.within_limits(high)):
                doubt = doubt or f"{target.name} is too close to its limit"
        novelty = scores[self._novelty_column]
        result = Result("pass", "", outputs, confidence, intervals, risks, novelty, scores, file, frame, time_s)
        if novelty > (self._reject_novelty if reject else 1):
            result.verdict, result.reason = "review", UNFAMILIAR
        elif reject:
            result.verdict, result.reason = "reject", reject
        elif doubt:
            result.verdict, result.reason = "review", doubt
        elif len(scores) > self._novelty_column + 1 and scores[-1] > 0:
            result.verdict, result.reason = "review", "more suspicious places than the scouts could visit"
        elif not self._can_pass:
            result.verdict, result.reason = "unjudged", NO_RULE
        return result
