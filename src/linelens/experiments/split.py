"""One split for every row of a comparison, fixed by writing it out as a label table.

Left to themselves, rows with other targets or another seed would each draw a split of their own.
"""

import csv
import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from linelens.core.files import replacing
from linelens.data.dataset import Dataset
from linelens.data.splits import hold_out
from linelens.training.plan import Plan
from linelens.training.settings import Settings

_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Split:
    key: str
    """Changes whenever an image, a label or the split does."""
    description: str


def fix_split(plan: Plan, settings: Settings, path: Path) -> Split:
    """Write the plan's frames to `path`, each marked `train`, `val` or `test`."""
    train, val, test = *map(plan.dataset.take, plan.folds[0]), plan.test
    if test is None:  # the data came with only a validation part, which must not both choose and score the models
        inner = hold_out(train, _VALIDATION_SHARE, settings.seed)
        train, val, test = train.take(~inner), train.take(inner), val
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["file", "start", "end", "split", "group", "mask", *(t.name for t in plan.dataset.targets)])
    for name, dataset in {"train": train, "val": val, "test": test}.items():
        table.writerows(_rows(dataset, name))
    content = text.getvalue().encode()
    with replacing(path) as partial:
        partial.write_bytes(content)
    how = "whole images, videos or groups were held out"
    if (test.splits != "").all():
        how = "the test images are the held-out part that came with the data"
    elif settings.split == "frame":
        how = "frames were held out at random, so test frames come from the training videos, which flatters every row"
    return Split(
        hashlib.sha256(content + plan.key.encode() + plan.audit.fingerprints.tobytes()).hexdigest(),
        f"Every row was fitted on the same {len(train):,} images, validated on {len(val):,} and tested on "
        f"{len(test):,}, of {len(plan.audit.dataset):,} in all; {how}.",
    )


def _rows(dataset: Dataset, split: str) -> Iterator[list[Any]]:
    for file, frame, group, mask, labels in zip(
        dataset.files, dataset.frames, dataset.groups, dataset.masks, dataset.labels.tolist(), strict=True
    ):
        cells = [
            "" if np.isnan(label) else target.classes[int(label)] if target.is_class else label
            for target, label in zip(dataset.targets, labels, strict=True)
        ]
        yield [file.absolute(), frame, frame, split, group, mask.absolute() if mask else "", *cells]
