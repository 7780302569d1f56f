"""Corrections: where a later source labels a picture again, its label replaces the earlier one."""

from dataclasses import replace

import numpy as np

from linelens.core.layout import counted
from linelens.data.dataset import Dataset


def apply_corrections(dataset: Dataset, copies: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """The corrected set, and a mask of the rows to keep. `copies` (P, 2) pairs a picture's first row with its others.

    The earliest source's rows stay, with their group and their side of the split. What a correction leaves empty stays.
    """
    kept = np.ones(len(dataset), bool)
    is_later = dataset.origins[copies[:, 1]] > dataset.origins[copies[:, 0]]
    if not is_later.any():
        return dataset, kept
    originals = {first: [first] for first in copies[is_later, 0].tolist()}
    for first, twin in copies[~is_later].tolist():
        originals.get(first, []).append(twin)
    labels, masks, shapes = dataset.labels.copy(), dataset.masks.copy(), dataset.shapes.copy()
    for first, correction in copies[is_later].tolist():
        kept[correction] = False
        said = ~np.isnan(labels[correction])
        has_places = masks[correction] is not None or shapes[correction] is not None
        column = dataset.shape_column
        for row in originals[first]:
            if has_places or (
                column is not None and said[column] and labels[row, column] != labels[correction, column]
            ):
                masks[row], shapes[row] = masks[correction], shapes[correction]
            labels[row, said] = labels[correction, said]
    changed = int((~np.isclose(labels, dataset.labels, rtol=0, atol=0, equal_nan=True)).any(axis=1).sum())
    note = (
        f"{counted(int(is_later.sum()), 'image')} of a later source also in an earlier one: each counts once, "
        f"with the later label ({changed:,} changed)."
    )
    return replace(dataset, labels=labels, masks=masks, shapes=shapes, notes=(*dataset.notes, note)), kept


def with_sides(dataset: Dataset) -> Dataset:
    """Put a later source's image on the side of the supplied split where its group already is."""
    splits = dataset.splits.copy()
    free = (dataset.origins > 0) & (splits == "")
    for split in ("val", "test", "train"):  # A group that was trained on cannot be tested on.
        splits[free & np.isin(dataset.groups, dataset.groups[dataset.splits == split])] = split
    return replace(dataset, splits=splits)
