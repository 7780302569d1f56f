"""The `--allow` rules: findings of a class may pass up to a count, a length and an area."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from linelens.core.errors import SettingsError, did_you_mean
from linelens.core.targets import Target, score_slices
from linelens.runtime.card import Band, Card
from linelens.runtime.result import ANOMALY, Finding, Result, Verdict
from linelens.runtime.verdicts import Judge

KEYS = ("count", "length", "area")
OTHER_RISK = 0.1
"""A sure defect of one class still leaves its neighbours some probability."""
GUESSED = 0.5
"""The score of a finding that is only the likeliest place in a map that shows no defect."""
DOUBT_SHARE, DOUBT_PIXELS = 0.1, 3.0
"""A length is known to within the larger of these."""


def parse_allow(rules: Iterable[str], targets: Sequence[Target]) -> dict[str, dict[str, float]]:
    """`CLASS:KEY=MAX,...` options as the card holds them."""
    defects = [label for target in targets if target.good for label in target.classes if label not in target.good]
    allow: dict[str, dict[str, float]] = defaultdict(dict)
    for rule in rules:
        label, _, limits = rule.rpartition(":")
        if label not in defects:
            known = f"The defect classes are {', '.join(defects)}." if defects else "The model has no defect class."
            raise SettingsError(f"--allow {rule}: write CLASS:KEY=MAX. {known}{did_you_mean(label, defects)}")
        for limit in limits.split(","):
            key, _, text = (word.strip() for word in limit.partition("="))
            try:
                most = float(text)
            except ValueError:
                most = math.nan
            if key not in KEYS or not 0 <= most < math.inf:
                raise SettingsError(f"--allow {rule}: {limit!r} is not count, length or area, then = and a number.")
            allow[label][key] = most
    return dict(allow)


def rescaled_allow(card: Card, mm_per_pixel: float | None) -> dict[str, dict[str, float]]:
    """The card's rules under a new scale. Sizes that were allowed in pixels must not become as many millimetres."""
    unit = mm_per_pixel if mm_per_pixel and not card.mm_per_pixel else 1.0
    factors = {"count": 1.0, "length": unit, "area": unit * unit}
    return {label: {key: most * factors[key] for key, most in own.items()} for label, own in card.allow.items()}


def _objections(label: str, findings: list[Finding], card: Card) -> Iterable[tuple[Verdict, str]]:
    limits, pixel = card.allow[label], card.mm_per_pixel or 1.0
    unit = "mm" if card.mm_per_pixel else "pixels"
    findings = [finding for finding in findings if finding.score > GUESSED]
    if len(findings) > limits.get("count", math.inf):
        yield "reject", f"{len(findings)} of {label}, over the {limits['count']:g} allowed"
    for finding in findings:
        doubt = max(DOUBT_SHARE * finding.length, DOUBT_PIXELS * pixel)
        sizes = {
            "length": (finding.length, doubt, unit),
            "area": (finding.area, max(2 * DOUBT_SHARE * finding.area, finding.length * pixel), f"square {unit}"),
        }
        for key, (size, margin, words) in sizes.items():
            if key in limits and size + margin > limits[key]:
                clear = size - margin > limits[key]
                how = "over" if clear else "too close to"
                yield "reject" if clear else "review", f"{label} of {size:g} {words}, {how} the {limits[key]:g} allowed"


def _suspects_others(result: Result, card: Card, target: Target, found: Collection[str]) -> bool:
    """Whether the defect classes that have no finding would stop the part, if those `found` were ruled out."""
    span = score_slices(card.targets)[card.targets.index(target)]
    rest = {label: one for label, one in zip(target.classes, result.scores[span], strict=True) if label not in found}
    risk = sum(chance for label, chance in rest.items() if label not in target.good)
    return risk >= max(card.thresholds.bands.get(target.name, Band()).pass_below * sum(rest.values()), OTHER_RISK)


def is_covered(finding: Finding, card: Card) -> bool:
    """Whether its class can be believed: it shows in the map, and is no longer than those that training saw."""
    longest = card.thresholds.reach.get(finding.label, (math.inf, math.inf))[1]
    return finding.score > GUESSED and finding.length <= longest * (card.mm_per_pixel or 1.0)


def reconsider(result: Result, card: Card, judge: Judge) -> Result:
    """Judge again without the checks whose findings all have a rule, and let the rules decide about those."""
    by_label = defaultdict(list)
    for finding in result.findings:
        by_label[finding.label].append(finding)
    excused = []
    for target in card.targets:
        found = by_label.keys() & set(target.classes)
        if found and found <= card.allow.keys() and not _suspects_others(result, card, target, found):
            excused += [check for check in card.checks if check.name == "class" and check.target == target.name]
    if not excused:
        return result
    # The camera check has already found the image no stranger than a defect, or there would be no findings.
    waived = ("camera",) if ANOMALY in by_label else ("camera", "anomaly")
    excused += [check for check in card.checks if check.name in waived]
    objections = [one for label in by_label if label in card.allow for one in _objections(label, by_label[label], card)]
    if rejects := [reason for verdict, reason in objections if verdict == "reject"]:
        result.verdict, result.reason, result.check = "reject", rejects[0], "allow"
        return result
    if not all(is_covered(finding, card) for finding in result.findings if finding.label in card.allow):
        return result
    again = judge(result.scores, result.file, result.frame, result.time_s, excused)
    again.findings = result.findings
    if again.verdict == "pass":
        again.verdict, again.reason = objections[0] if objections else ("pass", "")
        again.check, again.check_target = "allow", excused[0].target
    return again
