"""What a dataset says, in words."""

import numpy as np

from linelens.core.layout import counted
from linelens.core.targets import Target, can_pass
from linelens.data.dataset import SPLITS, Caution, Dataset
from linelens.data.listing import some


def describe(dataset: Dataset, *, rules: bool = True) -> str:
    """What was understood: the frames, each target with its rule, and whether a model of them can pass anything."""
    lines = [_overview(dataset)]
    for target, column in zip(dataset.targets, dataset.labels.T, strict=True):
        lines.append(f"  {_labels(target, column)}" + (f"; {_rule(target)}" if rules else ""))
    lines += _shape_counts(dataset)
    lines += [note for note in dataset.notes if not isinstance(note, Caution)]  # The audit's summary has the others.
    if rules and not can_pass(dataset.targets):
        has_classes = any(target.is_class for target in dataset.targets)
        fix = "name the good class with --good" if has_classes else "set a range with --limit TARGET=LOW:HIGH"
        lines.append(f"The model will pass nothing, and call parts unjudged. To have it pass parts, {fix}.")
    return "\n".join(lines)


def _overview(dataset: Dataset) -> str:
    """One line on the frames, parts, groups, splits and masks."""
    parts, groups = len(np.unique(dataset.parts)), len(np.unique(dataset.groups))
    what = counted(parts, "image") if parts == len(dataset) else f"{len(dataset):,} frames of {counted(parts, 'file')}"
    line = f"{dataset.source}: {what} in {counted(groups, 'group')}"
    if sizes := [f"{split} {size:,}" for split in SPLITS if (size := np.sum(dataset.splits == split))]:
        line += f"; supplied split: {', '.join(sizes)}"
    masks = sum(mask is not None for mask in dataset.masks)
    return f"{line}; {masks:,} with masks" if masks else line


def _shape_counts(dataset: Dataset) -> list[str]:
    counts = dataset.shape_counts
    listed, images = some([f"{name} {count:,}" for name, count in counts.items()], 30), sum(map(bool, dataset.shapes))
    return (
        [f"  {counted(sum(counts.values()), 'shape')} drawn on {counted(images, 'image')}: {listed}"] if counts else []
    )


def _labels(target: Target, column: np.ndarray) -> str:
    known = column[~np.isnan(column)]
    if target.is_class:
        counts = np.bincount(known.astype(np.int64), minlength=len(target.classes))
        text = "class: " + some([f"{name} {count:,}" for name, count in zip(target.classes, counts, strict=True)], 30)
    else:
        text = ("count" if target.count else "value") + (f": {known.min():g} to {known.max():g}" if len(known) else "")
    unknown = f", not known for {len(column) - len(known):,}" if len(known) < len(column) else ""
    return f"{target.name} is a {text}{unknown}"


def _rule(target: Target) -> str:
    if target.good:
        return f"good: {', '.join(target.good)}"
    if target.has_limit:
        return f"must be {target.limits_in_words}"
    return f"it only informs, since {'--good' if target.is_class else '--limit'} does not name it"
