"""What keeps a readable set from being trained on. `check` reports it and `train` refuses it, in the same words."""

from collections import Counter

import numpy as np

from linelens.core.targets import Target
from linelens.data.dataset import Dataset
from linelens.data.listing import quoted
from linelens.frames.bayer import PATTERNS, mosaic_advice

_MOSAIC_SHARE = 0.2


def training_rows(dataset: Dataset) -> np.ndarray:
    """(N,) bool: the labelled rows that the supplied split leaves to be fitted."""
    return ~np.isin(dataset.splits, ("val", "test")) & ~np.isnan(dataset.labels).all(axis=1)


def obstacles(dataset: Dataset, mosaics: np.ndarray) -> list[str]:
    """A sentence or two on each, with what to do. `mosaics` (N,) has each frame's Bayer pattern, if tested."""
    rows = training_rows(dataset)
    if not rows.any():
        return ["there are no labelled images outside the val and test splits. Add some."]
    where = "" if rows.all() else " among the training images"
    found = [lack_of_variety(*pair, where) for pair in zip(dataset.targets, dataset.labels[rows].T, strict=True)]
    patterns = Counter(pattern for pattern in mosaics.tolist() if pattern in PATTERNS)
    if patterns.total() > _MOSAIC_SHARE * np.count_nonzero(mosaics):
        advice = mosaic_advice(patterns.most_common(1)[0][0])
        found.append(f"the images look like a colour camera's raw Bayer frames; {advice}.")
    return list(filter(None, found))


def lack_of_variety(target: Target, column: np.ndarray, where: str = "") -> str:
    """Why nothing can be learned from a target's labels; empty if something can. Good parts alone are enough."""
    labels = np.unique(column[~np.isnan(column)])
    if not len(labels):
        return f"{target.name} is empty{where}. Fill it in, or leave it out of --targets."
    if target.good:
        has_good = any(target.classes[int(label)] in target.good for label in labels)
        return "" if has_good else f"{target.name} is never {' or '.join(target.good)}{where}. Add good parts."
    if len(labels) > 1:
        return ""
    if not target.is_class:
        return f"{target.name} is always {labels[0]:g}{where}. Learning needs two values."
    only = target.classes[int(labels[0])]
    return (
        f"{target.name} is always {only}{where}. If these are good parts, add --good {quoted(only)}. "
        "Otherwise add images of another class."
    )
