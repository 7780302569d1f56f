"""The `unvisited` check: scouts left suspicious places unread, so the image was not wholly judged."""

from collections.abc import Sequence

from linelens.runtime.card import Card, Check
from linelens.runtime.checks.rule import Rule, stop
from linelens.runtime.result import Result


def rule(check: Check, card: Card) -> Rule:
    def apply(row: Sequence[float], result: Result) -> None:
        if row[check.column] > (check.over or 0):
            stop(result, check, check.verdict, "more suspicious places than the scouts could visit")

    return apply
