"""An audit's counts and problems, as plain data and in words."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from linelens.core.layout import counted
from linelens.data.dataset import SPLITS, Dataset, cautions_in
from linelens.data.duplicates import exact_pairs, joined
from linelens.data.listing import some
from linelens.data.readiness import obstacles, training_rows
from linelens.data.shortcuts import find_shortcuts

PIXEL_TYPES = {1: "8-bit", 2: "16-bit", 4: "float"}
"""By the bytes in a sample."""
ENOUGH_GROUPS = 3
"""One each to fit, to choose and to test."""
_MIXED_SHAPES, _MIXED_SCALES = 1.25, 2.0
"""By what factor the images' shapes, and their sides, must differ to count as mixed."""
_EXAMPLES = 3
_LISTED_FAULTS = 20


def collect(dataset: Dataset, facts: np.ndarray, near: np.ndarray, edited: np.ndarray) -> dict[str, Any]:
    readable = np.flatnonzero(facts["bytes"])
    sound = facts[readable]
    exact = readable[exact_pairs(sound["fingerprint"])]
    # A video's still scenes repeat themselves, and that is no problem.
    exact = exact[(dataset.parts[exact[:, 0]] != dataset.parts[exact[:, 1]]) | (dataset.frames[exact[:, 1]] == 0)]
    rows = np.arange(len(dataset))
    same = joined(rows, exact)
    copies = joined(same, edited)
    edited, near = exact_pairs(copies), near[copies[near[:, 0]] != copies[near[:, 1]]]
    edited = edited[~np.isin(edited[:, 1], exact[:, 1]) & (same[edited[:, 0]] != same[edited[:, 1]])]
    across = _across_splits(dataset, copies)
    near_across = _across_splits(dataset, joined(copies, near))
    alike = np.vstack([exact[dataset.is_still[exact].all(axis=1)], near])
    apart = alike[dataset.groups[alike[:, 0]] != dataset.groups[alike[:, 1]]]
    targets = [_target(dataset, column) for column in range(len(dataset.targets))]
    heights, widths = sound["size_hw"].T
    deepest = sound["depth"][sound["bytes"] == 2].max(initial=0)
    depths = (PIXEL_TYPES | {2: f"{deepest}-bit"}).__getitem__

    def named(pairs: np.ndarray) -> list[list[str]]:
        return [[dataset.name_of(row) for row in pair] for pair in pairs.tolist()]

    return {
        "source": str(dataset.source),
        "frames": len(dataset),
        "parts": len(np.unique(dataset.parts)),
        "groups": len(np.unique(dataset.groups)),
        "splits": {split: count for split in SPLITS if (count := int(np.sum(dataset.splits == split)))},
        "masks": sum(mask is not None for mask in dataset.masks),
        "shapes": dataset.shape_counts,
        "targets": targets,
        "sizes": dict(Counter(f"{height}x{width}" for height, width in sound["size_hw"].tolist()).most_common()),
        "mixed_shapes": _extremes(sound["size_hw"], heights / widths, _MIXED_SHAPES),
        "mixed_scales": _extremes(sound["size_hw"], np.sqrt(heights * widths), _MIXED_SCALES),
        "depths": dict(Counter(map(depths, sound["bytes"].tolist())).most_common()),
        "colours": dict(Counter("colour" if colour else "grey" for colour in sound["colour"]).most_common()),
        "exact_duplicates": named(exact),
        "edited_copies": named(edited),
        "near_duplicates": named(near),
        "duplicates_kept_apart": named(apart),
        "copies_across_splits": named(across),
        "near_copies_across_splits": named(near_across[~np.isin(near_across[:, 1], across[:, 1])]),
        "conflicting_labels": named(_conflicts(dataset, same)),
        "classes_with_few_groups": [
            {"target": target["name"], "class": name, "groups": counts["groups"]}
            for target in targets
            for name, counts in target.get("classes", {}).items()
            if counts["groups"] < ENOUGH_GROUPS
        ],
        "training_groups": _training_groups(dataset),
        "shortcuts": find_shortcuts(dataset, facts["lighting"], dataset.is_still & (facts["bytes"] > 0)),
        "obstacles": obstacles(dataset, facts["mosaic"]),
        "notes": list(dataset.notes),
        "cautions": cautions_in(dataset.notes),
    }


def _extremes(sizes_hw: np.ndarray, measures: np.ndarray, factor: float) -> list[str]:
    """The sizes with the lowest and the highest measure, if those are at least `factor` apart."""
    if not len(measures) or measures.max() < factor * measures.min():
        return []
    return ["{}x{}".format(*sizes_hw[row]) for row in (measures.argmin(), measures.argmax())]


def _target(dataset: Dataset, number: int) -> dict[str, Any]:
    target, column = dataset.targets[number], dataset.labels[:, number]
    known = column[~np.isnan(column)]
    found: dict[str, Any] = {"name": target.name, "unknown": len(column) - len(known)}
    if not target.is_class:
        low, high = (float(known.min()), float(known.max())) if len(known) else (None, None)
        return found | {"kind": "count" if target.count else "value", "min": low, "max": high}
    members = {name: dataset.groups[rows] for name, rows in zip(target.classes, dataset.members(number), strict=True)}
    classes = {name: {"frames": len(groups), "groups": len(np.unique(groups))} for name, groups in members.items()}
    return found | {"kind": "class", "classes": classes}


def _training_groups(dataset: Dataset) -> int:
    """Of the class that has the most, or of all the training images if there are no classes."""
    trained = dataset.take(training_rows(dataset))
    classes = [rows for column in range(len(trained.targets)) for rows in trained.members(column)]
    return max(len(np.unique(trained.groups[rows])) for rows in classes or [np.ones(len(trained), bool)])


def _unlike_first(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(P, 2): a set's row of lowest value, and each of its rows with another value. NaN takes no part."""
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[np.argsort(values[rows], kind="stable")]
    pairs = rows[exact_pairs(sets[rows])]
    return pairs[values[pairs[:, 0]] != values[pairs[:, 1]]]


def _across_splits(dataset: Dataset, sets: np.ndarray) -> np.ndarray:
    return _unlike_first(sets, 1.0 * (dataset.splits == "val") + 2.0 * (dataset.splits == "test"))


def _conflicts(dataset: Dataset, copies: np.ndarray) -> np.ndarray:
    pairs = np.vstack([_unlike_first(copies, column) for column in dataset.labels.T])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def fault_lines(faults: Sequence[dict[str, Any]]) -> list[str]:
    lines = [
        f"  {fault['file']}{', frame ' + str(fault['frame']) if fault['frame'] else ''}: {fault['reason']}"
        for fault in faults[:_LISTED_FAULTS]
    ]
    rest = len(faults) - len(lines)
    return [*lines, f"  and {rest:,} more, which linelens check --json lists"] if rest else lines


def _shortcut_lines(shortcuts: Sequence[dict[str, Any]]) -> list[str]:
    if not shortcuts:
        return []
    return [
        "The background or the light may give the labels away:",
        *(
            f"  from {one['clue']} alone, {one['class']} is told from the other classes "
            f"{one['balanced_accuracy']:.0%} of the time (50% by guessing)"
            for one in shortcuts
        ),
        "  Unless the defect itself changes these, a model may learn them in its place and fail on the line.",
        "  Photograph all classes under the same conditions, or crop the background away with --roi.",
    ]


def in_words(found: dict[str, Any]) -> str:
    def tally(counts: dict[str, int]) -> str:
        return some([f"{name} ({count:,})" if len(counts) > 1 else name for name, count in counts.items()]) or "none"

    lines = [f"Sizes (height x width): {tally(found['sizes'])}; {tally(found['depths'])}; {tally(found['colours'])}"]
    lines += found["cautions"]
    if found["unreadable"]:
        lines += [f"Unreadable: {counted(len(found['unreadable']), 'file')}", *fault_lines(found["unreadable"])]
    if len(found["depths"]) > 1:
        lines.append("Mixed depths: training needs all images saved alike.")
    for key, title, noun, meaning in (
        ("exact_duplicates", "Exact duplicates", "image", "with the same pixels as another"),
        (
            "edited_copies",
            "Edited copies",
            "image",
            "flipped, turned or named as a copy of another",
        ),
        ("near_duplicates", "Near duplicates", "pair", "that may be repeated shots of one part"),
        ("copies_across_splits", "Copies across splits", "image", "also in an earlier split, which flatters the score"),
        ("near_copies_across_splits", "Near copies across splits", "image", "much like one in an earlier split"),
        ("conflicting_labels", "Conflicting labels", "pair", "with the same pixels and different labels"),
    ):
        if pairs := found[key]:
            lines.append(f"{title}: {counted(len(pairs), noun)} {meaning}{', such as' * (len(pairs) > _EXAMPLES)}")
            lines += [f"  {first} and {second}" for first, second in pairs[:_EXAMPLES]]
    if apart := found["duplicates_kept_apart"]:
        lines += [
            f"Kept apart: {counted(len(set(chain.from_iterable(apart))), 'image')} that look alike count as different "
            "parts, since joining them would make one group of over half of a class or of the set. "
            "If they repeat a part, the figures will flatter: name the parts in a table's group column.",
            *(f"  {first} and {second}" for first, second in apart[:_EXAMPLES]),
        ]
    if few := found["classes_with_few_groups"]:
        listed = some([f"{entry['target']} {entry['class']} ({entry['groups']})" for entry in few], 10)
        lines.append(f"Too few groups to both train and test (under {ENOUGH_GROUPS}): {listed}")
    elif 0 < found["training_groups"] < ENOUGH_GROUPS:
        lines.append(f"Too few groups to train on (under {ENOUGH_GROUPS}): {found['training_groups']}")
    lines += _shortcut_lines(found["shortcuts"])
    lines += [f"Not ready to train: {obstacle}" for obstacle in found["obstacles"]]
    return "\n".join(lines if len(lines) > 1 else [*lines, "No problems found."])
