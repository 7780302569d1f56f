"""The `anomaly` check: some place in the image is unlike the good parts."""

from collections.abc import Sequence

import numpy as np

from linelens.runtime.card import Card, Check
from linelens.runtime.checks.rule import Rule, stop
from linelens.runtime.result import Result

UNLIKE_GOOD = "unlike the good parts"
FALSE_ALARMS = 0.02
"""The share of good parts that this check is set to stop."""
TAIL_SHARE = 0.2


def rule(check: Check, card: Card) -> Rule:
    column, over = check.column, check.over or 1.0

    def apply(row: Sequence[float], result: Result) -> None:
        if row[column] > over:
            stop(result, check, check.verdict, UNLIKE_GOOD)

    return apply


def tail_threshold(scores: np.ndarray, rate: float = FALSE_ALARMS) -> float:
    """The score that about `rate` of new parts will exceed, from the held-out `scores` of such parts.

    The highest few scores of a small set are luck, and one may be a defect filed as good. So an exponential tail is
    fitted to the top fifth, and any score far beyond that tail counts only as far as the tail would reach.
    """
    if rate >= TAIL_SHARE:
        return float(np.quantile(scores, 1 - rate))
    share = float(np.clip(8 / len(scores), max(min(TAIL_SHARE, 40 / len(scores)), min(4 * rate, TAIL_SHARE)), 0.5))
    start = np.quantile(scores, 1 - share)
    excess = scores[scores > start] - start
    if not len(excess):
        return float(start)
    reach = np.median(excess) / np.log(2) * np.log(2 * len(excess) + 2)
    # The exact predictive quantile of an exponential whose mean was estimated: fewer scores put it further out.
    return float(start + np.minimum(excess, reach).sum() * ((share / rate) ** (1 / len(excess)) - 1))
