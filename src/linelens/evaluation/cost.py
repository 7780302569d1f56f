"""What `adjust` prints: the rules that changed, and the escapes and false rejects before and after."""

from typing import Any

from linelens.core.layout import Table
from linelens.evaluation import summary
from linelens.evaluation.scores import Parts
from linelens.evaluation.tables import OUTCOMES, outcomes
from linelens.runtime.card import Card


def _rules(card: Card) -> dict[str, str]:
    rules = {"mm per pixel": f"{card.mm_per_pixel:g}"} if card.mm_per_pixel else {}
    for name, band in card.thresholds.bands.items():
        rules[f"{name} passes below a risk of"] = f"{band.pass_below:.4g}"
        rules[f"{name} is rejected from a risk of"] = f"{band.reject_from:.4g}"
    rules |= {f"limits of {target.name}": target.limits_in_words for target in card.targets if target.has_limit}
    rules |= {f"margin of {name}": f"{margin:.4g}" for name, margin in card.thresholds.margins.items()}
    unit = "mm" if card.mm_per_pixel else "pixels"
    units = {"count": "", "length": f" {unit}", "area": f" square {unit}"}
    for label, own in card.allow.items():
        rules |= {f"allowed {key} of {label}": f"{most:g}{units[key]}" for key, most in own.items()}
    return rules


def cost_in_words(
    old: Card, new: Card, anomaly: float, was: Parts | None, now: Parts | None, figures: dict[str, Any]
) -> str:
    """`anomaly` is the score that has become 1, and `figures` are the new card's evaluation."""
    table: Table = [["", "before", "after"]]
    before = _rules(old)
    table += [[name, before.get(name, "-"), rule] for name, rule in _rules(new).items() if before.get(name) != rule]
    if anomaly != 1:
        table.append(["anomaly threshold, on the old scale", "1", f"{anomaly:.4g}"])
    if not now:
        return summary.as_text([table, "", "The cost is not measured. Name labelled images with --data to see it."])
    table += map(list, zip(OUTCOMES, outcomes(was), outcomes(now), strict=True))
    notes = [f"Note: {warning}" for warning in figures["warnings"]]
    return summary.as_text([table, "", *figures["conclusion"], f"Measured on: {figures['basis']}.", *notes])
