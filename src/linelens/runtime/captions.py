"""A result in words that need no knowledge of the model."""

import math

from linelens.core.targets import Target
from linelens.runtime.card import Band, Card
from linelens.runtime.result import Finding, Result

_VERDICTS = {"pass": "Passed", "reject": "Rejected", "review": "Sent to review", "unjudged": "Not judged"}
_MOST_FINDINGS = 3


def tolerance(target: Target) -> float | None:
    """The distance between a value's limits, if it has both."""
    return None if target.low is None or target.high is None else target.high - target.low


def measured(card: Card, target: Target, value: float) -> str:
    """A value with enough digits for a hundredth of its tolerance, or else a tenth of the model's margin of error."""
    step = (tolerance(target) or 10 * card.thresholds.margins.get(target.name, 0.0) or abs(value) / 10 or 100) / 100
    decimals = 0 if target.count and float(value).is_integer() else max(0, -math.floor(math.log10(step) + 1e-6))
    return f"{value:.{decimals}f}"


def _chance(share: float) -> str:
    return f"{100 * share:.2g}%" if 1e-6 <= share < 0.1 else "over 99%" if share > 0.99 else f"{share:.0%}"


def answer(card: Card, result: Result, target: Target) -> str:
    """One target's answer in a few words: `risk of a defect 97%`, or `length 119.98`."""
    output = result.outputs[target.name]
    if not isinstance(output, str):
        return f"{target.name} {measured(card, target, output)}"
    if not target.good:
        return f"{target.name} {output}"
    if len(target.good) == len(target.classes) or result.check == "anomaly":
        return f"anomaly score {result.anomaly:.2f}"
    return f"risk of a defect {_chance(result.risks[target.name])}"


def sized(card: Card, finding: Finding) -> str:
    """`scratch 2.1 mm`."""
    digits = ".3g" if card.mm_per_pixel and finding.length < 100 else ".0f"
    return f"{finding.label} {finding.length:{digits}} {'mm' if card.mm_per_pixel else 'px'}"


def _why(card: Card, result: Result) -> str:
    ruled = [target for target in card.targets if target.good or target.has_limit]
    target = next((target for target in ruled if target.name == result.check_target), None)
    if result.check == "class" and target:
        band = card.thresholds.bands.get(target.name, Band())
        named = result.outputs[target.name]
        likely = "" if named in target.good or len(target.classes) - len(target.good) < 2 else f", most like {named}"
        # A held-out twin has thresholds of its own, which may be lower.
        rule = f" (parts pass below {_chance(band.pass_below)})" * (result.risks[target.name] >= band.pass_below)
        return f"{answer(card, result, target)}{rule}{likely}"
    if result.check == "limit" and target:
        doubt = ", too close to a limit to be sure" * (result.verdict == "review")
        return f"{answer(card, result, target)}{doubt} (it must be {target.limits_in_words})"
    if result.check == "anomaly":
        return f"unlike the good parts, with an anomaly score of {result.anomaly:.2f} (parts pass up to 1)"
    if result.verdict == "pass" and result.check == "allow":
        return "its findings are within the allowed limits"
    if result.verdict in ("pass", "unjudged"):
        return ", ".join(answer(card, result, target) for target in ruled or card.targets)
    return result.reason


def caption(card: Card, result: Result) -> str:
    """The verdict, why it was given, and what was found."""
    if result.verdict == "fault":
        return f"Could not be judged: {result.reason.rstrip('.')}."
    found = [sized(card, finding) for finding in result.findings[:_MOST_FINDINGS]]
    if more := len(result.findings) - len(found):
        found.append(f"and {more} more")
    return f"{_VERDICTS[result.verdict]}: {_why(card, result)}." + (f" Found: {', '.join(found)}." if found else "")
