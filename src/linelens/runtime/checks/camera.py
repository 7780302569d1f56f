"""The `camera` check: the image as a whole is unlike the good ones, as when a light or the focus fails.

Its score is part of the graph, and is fitted in `training/calibrating/camera.py`.
"""

from collections.abc import Sequence

from linelens.runtime.card import Card, Check
from linelens.runtime.checks.rule import Rule, stop
from linelens.runtime.result import Result

UNFAMILIAR = "unlike the training images"


def rule(check: Check, card: Card) -> Rule:
    column, over, with_defect = check.column, check.over or 1.0, card.thresholds.reject_novelty

    def apply(row: Sequence[float], result: Result) -> None:
        if row[column] > (with_defect if result.verdict == "reject" else over):
            result.verdict = "pass"  # what the other checks saw in such an image means nothing
            stop(result, check, check.verdict, UNFAMILIAR)

    return apply
