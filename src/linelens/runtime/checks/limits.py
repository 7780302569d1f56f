"""The `limit` check: a value is outside its limits, or its interval crosses one."""

import math
from collections.abc import Sequence

import numpy as np

from linelens.runtime.card import Card, Check
from linelens.runtime.checks.rule import Rule, stop
from linelens.runtime.result import Result

COVERAGE = 0.9


def rule(check: Check, card: Card) -> Rule:
    target = next(target for target in card.targets if target.name == check.target)
    name, within = target.name, target.within_limits

    def apply(row: Sequence[float], result: Result) -> None:
        value, (low, high) = float(result.outputs[name]), result.intervals[name]
        if not within(value):
            under = target.low is not None and value < target.low
            beyond = f"under {target.low:g}" if under else f"over {target.high:g}"
            stop(result, check, check.verdict, f"{name} is {beyond}")
        elif not (within(low) and within(high)):
            stop(result, check, "review", f"{name} is too close to its limit")

    return apply


def fit_margin(errors: np.ndarray) -> float:
    """The conformal half-width that covers 90% of new errors."""
    return float(np.sort(np.abs(errors))[min(len(errors), math.ceil(COVERAGE * (len(errors) + 1))) - 1])
