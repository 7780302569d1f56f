"""Two model files on the same parts: which verdicts changed, and whether the new file is shown to be no worse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from linelens.data.dataset import Dataset
from linelens.evaluation.answers import Answers, frames_by_part, per_part
from linelens.evaluation.bounds import independent_trials, lower_bound, upper_bound
from linelens.runtime.model import Model
from linelens.runtime.result import Result

MARGIN = 0.05
"""A rate is no worse if it is shown to have risen by no more than this."""
_STRICTNESS = {"pass": 0, "unjudged": 1, "review": 1, "reject": 2, "fault": 2}


class Difference(msgspec.Struct):
    """How often each model made one kind of mistake."""

    out_of: int
    old: int
    new: int
    only_old: int
    only_new: int
    rise_at_least: float
    rise_at_most: float
    """One-sided 95% bounds on the new rate less the old one."""
    outcome: Literal["no worse", "worse", "not shown"]


class Changed(msgspec.Struct):
    file: str
    part: str
    """`good`, `bad` or `unlabelled`."""
    old: str
    new: str
    row: int
    """An image that shows the change."""


@dataclass(frozen=True)
class Against:
    old: Model
    parts: int
    unit: str
    escapes: Difference
    good_stopped: Difference
    changed: list[Changed]
    """New escapes first, then good parts that are newly stopped, then the rest."""
    old_faults: int

    @property
    def no_worse(self) -> bool:
        return self.escapes.outcome == self.good_stopped.outcome == "no worse"

    def as_dict(self) -> dict[str, Any]:
        changed = [{key: getattr(one, key) for key in ("file", "part", "old", "new")} for one in self.changed]
        rates = msgspec.to_builtins({"escapes": self.escapes, "good_stopped": self.good_stopped})
        facts = {"model": self.old.name, "checksum": self.old.checksum, "parts": self.parts, "faults": self.old_faults}
        return facts | {"no_worse": self.no_worse, "margin": MARGIN, **rates, "changed": changed}


def difference(old: np.ndarray, new: np.ndarray, groups: np.ndarray) -> Difference:
    """From one flag per part for each model. Only the parts on which the two differ tell them apart."""
    counts = [int(flags.sum()) for flags in (old, new, old & ~new, new & ~old)]
    if not len(old):
        return Difference(0, 0, 0, 0, 0, -1.0, 1.0, "not shown")
    trials, mended, broken = independent_trials(groups), counts[2] / len(old), counts[3] / len(old)

    def most_above(share: float, other: float) -> float:
        # Newcombe's square-and-add of the two exact bounds. No part is in both shares, so their errors are opposed.
        up, down = upper_bound(share * trials, trials) - share, other - lower_bound(other * trials, trials)
        opposed = math.sqrt(share * other / max((1 - share) * (1 - other), 1e-12))
        return share - other + math.sqrt(up * up + down * down + 2 * opposed * up * down)

    least, most = -most_above(mended, broken), most_above(broken, mended)
    outcome: Any = "worse" if least > 0 else "no worse" if most <= MARGIN else "not shown"
    return Difference(len(old), counts[0], counts[1], counts[2], counts[3], least, most, outcome)


def compared(
    old: Model, results: Sequence[Result], dataset: Dataset, images: Answers, parts: Answers, unit: str
) -> Against:
    """`results` are the old model's, and the answers the new one's. Its rules say which parts are good."""
    before, after = per_part(old.card, replace(images, results=results), dataset.parts).verdicts, parts.verdicts
    judged = (before != "fault") | (after != "fault")
    good, bad = (parts.is_bad == 0) & judged, (parts.is_bad == 1) & judged
    stricter = np.array([_STRICTNESS[new] - _STRICTNESS[was] for was, new in zip(before, after, strict=True)])
    rank = np.select(
        [bad & (after == "pass"), good & (before == "pass"), good & (stricter > 0), bad & (stricter < 0)], range(4), 4
    )
    frames, changed = frames_by_part(images, dataset.parts), []
    for part in sorted(np.flatnonzero(before != after).tolist(), key=lambda part: rank[part]):
        rows = frames[part].tolist()
        row = next((row for row in rows if results[row].verdict != images.results[row].verdict), rows[0])
        kind = "good" if good[part] else "bad" if bad[part] else "unlabelled"
        changed.append(Changed(dataset.name_of(row), kind, str(before[part]), str(after[part]), row))
    return Against(
        old=old,
        parts=len(after),
        unit=unit,
        escapes=difference(before[bad] == "pass", after[bad] == "pass", parts.groups[bad]),
        good_stopped=difference(before[good] != "pass", after[good] != "pass", parts.groups[good]),
        changed=changed,
        old_faults=int(((before == "fault") & (after != "fault")).sum()),
    )
