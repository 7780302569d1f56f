"""Attribute agreement: how often repeated shots of one part get the same verdict."""

from collections import defaultdict

import numpy as np

from linelens.evaluation.answers import Answers
from linelens.evaluation.bounds import lower_bound
from linelens.evaluation.scores import Repeats
from linelens.runtime.result import VERDICTS


def attribute_agreement(shots: Answers, pictures: np.ndarray) -> Repeats | None:
    """Over the groups that can be one part: those whose shots have the same labels. None if no group has two.

    Shots with equal numbers in `pictures` are copies, which always agree, and count once.
    """
    verdicts, by_group = shots.verdicts, defaultdict(list)
    for row in np.unique(pictures, return_index=True)[1].tolist():
        if verdicts[row] != "fault":
            by_group[shots.groups[row]].append(row)
    labels = np.nan_to_num(shots.truth, nan=np.inf)
    parts = [rows for rows in by_group.values() if len(rows) > 1 and (labels[rows] == labels[rows[0]]).all()]
    if not parts:
        return None
    counts = np.array([[(verdicts[rows] == verdict).sum() for verdict in VERDICTS] for rows in parts])
    sizes = counts.sum(axis=1)
    agreed = counts.max(axis=1) == sizes
    right = [(shots.is_bad[rows[0]], verdicts[rows[0]]) in ((0, "pass"), (1, "reject")) for rows in parts]
    observed = ((counts * (counts - 1)).sum(axis=1) / (sizes * (sizes - 1))).mean()
    by_chance = np.square((counts / sizes[:, None]).mean(axis=0)).sum()
    return Repeats(
        parts=len(parts),
        shots=int(sizes.sum()),
        agreed=int(agreed.sum()),
        agreed_and_right=int((agreed & right).sum()),
        lower_bound_95=lower_bound(int(agreed.sum()), len(parts)),
        kappa=float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None,
    )
