"""The checks that can stop a part. Adding one takes a file, with its rule and its fitting, and a line here."""

from collections.abc import Callable, Mapping, Sequence

from linelens.core.targets import Target, can_pass, score_slices
from linelens.runtime.card import Card, Check
from linelens.runtime.checks import anomaly, camera, classes, limits, unvisited
from linelens.runtime.checks.rule import Rule

CHECKS: dict[str, Callable[[Check, Card], Rule]] = {
    "class": classes.rule,
    "limit": limits.rule,
    "anomaly": anomaly.rule,
    "unvisited": unvisited.rule,
    "camera": camera.rule,  # last, since a failed camera overrules the others
}


def usual_checks(targets: Sequence[Target], output: str, columns: Mapping[str, int]) -> tuple[Check, ...]:
    """A check for each target that has a rule, and for each score in `columns`."""
    checks = [
        Check("class" if target.good else "limit", output, span.start, "reject", target.name)
        for target, span in zip(targets, score_slices(targets), strict=True)
        if target.good or target.has_limit
    ]
    for name, column in columns.items():
        # Without a rule for passing, nothing says that the training images were good parts.
        rejects = name == "anomaly" and can_pass(targets)
        checks.append(Check(name, output, column, "reject" if rejects else "review", over=float(name != "unvisited")))
    return tuple(sorted(checks, key=lambda check: list(CHECKS).index(check.name)))
