"""Says when no threshold makes a model usable, and what would help."""

from linelens.core.targets import can_pass
from linelens.evaluation.scoring import Evaluation
from linelens.training.fitting.candidate import Candidate

LEAST_GAP = 0.5
"""The share of good parts that pass must exceed that of bad parts by this much."""


def unfit_because(evaluation: Evaluation, candidate: Candidate) -> str:
    """Empty for a model that may be used."""
    parts, targets = evaluation.scores.parts, candidate.plan.dataset.targets
    if parts is None or not can_pass(targets):
        return ""
    good, bad = (sum(counts.values()) for counts in (parts.good, parts.bad))
    shares = parts.good["pass"] / good if good else 1.0, parts.bad["pass"] / bad if bad else 0.0
    if shares[0] - shares[1] >= LEAST_GAP:
        return ""
    sides = [(parts.good["pass"], good, "good"), (parts.bad["pass"], bad, "bad")]
    passed = " and ".join(f"{count:,} of {total:,} {name}" for count, total, name in sides if total)
    helps = ["more parts of every kind"]
    if candidate.normal.all() and any(target.good for target in targets):
        helps = ["more good parts", "a few labelled defects"]
    elif any(target.good for target in targets) and not candidate.located.any():
        helps.append("masks or boxes on the defects")
    if candidate.size_hw[0] < candidate.plan.crop_hw[0]:
        helps.append("a tighter --roi or a larger --size")
    helps.append("a steadier light")
    return f"This model is not fit for a line: it passed {passed} parts. What would help: {'; '.join(helps)}."
