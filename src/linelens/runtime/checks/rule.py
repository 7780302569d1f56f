"""What the checks' rules have in common."""

from collections.abc import Callable, Sequence

from linelens.runtime.card import Check
from linelens.runtime.result import Result, Verdict

Rule = Callable[[Sequence[float], Result], None]
"""Takes the graph's row, and the result so far, which it may `stop`."""


def stop(result: Result, check: Check, verdict: Verdict, reason: str) -> None:
    """The first reject decides, or else the first review."""
    if result.verdict == "pass" or (result.verdict, verdict) == ("review", "reject"):
        result.verdict, result.reason, result.check, result.check_target = verdict, reason, check.name, check.target
