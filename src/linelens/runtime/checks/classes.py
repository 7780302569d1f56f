"""The `class` check: the risk that a part is of a class that is not good."""

from collections.abc import Sequence

from linelens.core.targets import Target
from linelens.runtime.card import Band, Card, Check
from linelens.runtime.checks.rule import Rule, stop
from linelens.runtime.result import Result


def rule(check: Check, card: Card) -> Rule:
    target = next(target for target in card.targets if target.name == check.target)
    name, good, band = target.name, target.good, card.thresholds.bands.get(target.name, Band())
    weights = card.thresholds.class_weights.get(name) or (1.0,) * target.width
    bad = [place for place, label in enumerate(target.classes) if label not in good]

    def apply(row: Sequence[float], result: Result) -> None:
        risk, named_good = result.risks[name], result.outputs[name] in good
        if bad and risk >= band.reject_from:
            defect = target.classes[max(bad, key=lambda place: row[check.column + place] * weights[place])]
            stop(result, check, check.verdict, f"{name} is {f'too likely to be {defect}' if named_good else defect}")
        elif bad and (risk >= band.pass_below or not named_good):
            stop(result, check, "review", f"{name} is too close to call")

    return apply


def weights_within(band: Band, target: Target, weights: Sequence[float]) -> tuple[float, ...]:
    """Class weights under which no risk below `pass_below` names a defect, so that the risk alone decides a pass."""
    good = [weight for weight, label in zip(weights, target.classes, strict=True) if label in target.good]
    most = 0.999 * (1 - band.pass_below) / max(band.pass_below, 1e-12) / sum(1 / weight for weight in good)
    worst = max((w for w, label in zip(weights, target.classes, strict=True) if label not in target.good), default=most)
    lowered = min(1.0, most / worst)
    return tuple(w if label in target.good else w * lowered for w, label in zip(weights, target.classes, strict=True))
