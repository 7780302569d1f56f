"""Says when no threshold makes a model usable, and what would help."""

import numpy as np

from linelens.core.targets import can_pass
from linelens.evaluation.scoring import Evaluation
from linelens.runtime.graph import Graph
from linelens.runtime.verdicts import Judge
from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.flaws import SMALL_SHARES, flawed

LEAST_GAP = 0.5
"""The share of good parts that pass must exceed that of bad parts by this much."""
FLAWS, MOST_FLAWS_PASSED = 60, 2 / 3
"""Where there are no bad parts, synthetic flaws stand in. Some are faint, so only a gross failure counts."""


def _flaws_passed(graph: Graph, candidate: Candidate) -> tuple[int, int]:
    """How many good images the file passes with a flaw painted on, and of how many."""
    random, judge, passed = np.random.default_rng(candidate.settings.seed), Judge(graph.card), []
    for row in random.choice(np.flatnonzero(candidate.normal), FLAWS):
        (picture,) = candidate.blanked(flawed(candidate.images[row], random, SMALL_SHARES)[0][None])
        if not np.array_equal(picture, candidate.images[row]):
            passed.append(judge(graph.scores(picture[None])[0].tolist()).verdict == "pass")
    return sum(passed), len(passed)


def unfit_because(evaluation: Evaluation, candidate: Candidate, graph: Graph) -> str:
    """Empty for a model that may be used."""
    parts, targets = evaluation.scores.parts, candidate.plan.dataset.targets
    if parts is None or not can_pass(targets):
        return ""
    good, bad = (sum(counts.values()) for counts in (parts.good, parts.bad))
    shares = parts.good["pass"] / good if good else 1.0, parts.bad["pass"] / bad if bad else 0.0
    missed, flaws = _flaws_passed(graph, candidate) if candidate.only_good and not bad else (0, 0)
    if shares[0] - shares[1] < LEAST_GAP:
        sides = [(parts.good["pass"], good, "good"), (parts.bad["pass"], bad, "bad")]
        passed = " and ".join(f"{count:,} of {total:,} {name}" for count, total, name in sides if total) + " parts"
    elif missed > MOST_FLAWS_PASSED * flaws:
        passed = f"{missed} of {flaws} images with a flaw painted on"
    else:
        return ""
    helps = ["more parts of every kind"]
    if candidate.only_good:
        helps = ["more good parts", "a few labelled defects"]
    elif any(target.good for target in targets) and not candidate.located.any():
        helps.append("masks or boxes on the defects")
    if candidate.size_hw[0] < candidate.plan.crop_hw[0]:
        helps.append("a tighter --roi or a larger --size")
    helps.append("a steadier light")
    return f"This model is not fit for a line: it passed {passed}. What would help: {'; '.join(helps)}."
