"""Class folders as a listing, directly in the dataset's folder or under train/, val/ and test/."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from linelens.core.errors import DataError
from linelens.core.layout import counted
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.data.dataset import SPLIT_NAMES, SPLITS
from linelens.data.listing import LABEL, OK, Item, Listing, Request, encode_classes, some
from linelens.data.masks import attach_masks, separate_masks
from linelens.frames.files import walk

_LAYOUT = "Put the images in one folder per class, such as ok/ and scratch/, or list them in labels.csv."


def list_folders(root: Path, request: Request) -> Listing:
    known = request.known
    files, masks = separate_masks(list(walk(root)), root)
    if not files:
        raise DataError(f"There are no images or videos in {root}. {_LAYOUT}")
    depth = len(root.parts)
    trails = [file.parts[depth:-1] for file in files]
    classes = {name_key(name) for target in known or () for name in target.classes} | request.good_keys
    if not any(trails) and name_key(root.resolve().name) in classes:
        trails = [(root.resolve().name,)] * len(files)
    places = _places(root, trails, classes)
    if request.all_good and not _has_classes(root, {name for _, name in places.values()}, classes, request):
        return _all_good(
            root, [Item(file, places[trail][0]) for file, trail in zip(files, trails, strict=True)], request
        )
    items, names, loose = [], [], []
    for file, trail in zip(files, trails, strict=True):
        split, name = places[trail]
        if name:
            items.append(Item(file, split))
            names.append(name)
        else:
            loose.append(file.relative_to(root).as_posix())
    if not items:
        raise DataError(f"The images in {root} have no labels. If all show good parts, add --all-good. {_LAYOUT}")
    notes = [f"Left out {counted(len(loose), 'file')} in no class folder: {some(loose)}."] if loose else []
    attach_masks(items, masks, root, notes)
    targets = list(known or [Target(LABEL)])
    column = _bound_column(targets, names, root) if known else 0
    labels = np.full((len(items), len(targets)), np.nan)
    # The training folders decide how a class is spelled.
    order = sorted(range(len(items)), key=lambda index: (*SPLITS, "").index(items[index].split))
    targets[column], labels[order, column] = encode_classes(targets[column], [names[index] for index in order])
    return Listing(root, items, tuple(targets), labels, notes)


def _has_classes(root: Path, folders: set[str], classes: set[str], request: Request) -> bool:
    """Whether the folders are classes, and not days or batches. `--all-good` never overrules a label."""
    keys, good = set(map(name_key, folders)) - {""}, {OK, "good"} | request.good_keys
    if request.is_later:
        return bool(keys & (classes | good))
    if keys & good and (others := sorted(name for name in folders if name and name_key(name) not in good)):
        raise DataError(
            f"--all-good would also count {some(others)} in {root} as good parts. "
            f"Name the good class instead, with --good {min(keys & good)}, or name its folder alone."
        )
    return False


def _all_good(root: Path, items: list[Item], request: Request) -> Listing:
    targets, columns = zip(*request.all_good_labels(len(items)), strict=True)
    return Listing(root, items, targets, np.stack(columns, axis=1))


def _places(root: Path, trails: list[tuple[str, ...]], classes: set[str]) -> dict[tuple[str, ...], tuple[str, str]]:
    """The split and class of each trail of folders. The class is empty for a file outside the class folders."""
    rests = {trail: trail for trail in trails}
    while len(tops := {rest[0] for rest in rests.values() if rest}) == 1:
        # Unpacking an archive often adds a folder around everything.
        if name_key(*tops) in classes | SPLIT_NAMES.keys() or all(len(rest) < 2 for rest in rests.values()):
            break
        rests = {trail: rest[1:] for trail, rest in rests.items()}
    splits = {top: SPLIT_NAMES[name_key(top)] for top in tops if name_key(top) in SPLIT_NAMES}
    if "train" not in splits.values() and len(splits) < len(tops):  # `valid` may be a class, beside `invalid`.
        return {trail: ("", rest[0] if rest else "") for trail, rest in rests.items()}
    if others := sorted(tops - splits.keys()):
        raise DataError(f"{root} has folders that are neither train, val nor test: {some(others)}. Move them away.")
    return {trail: (splits[rest[0]], (*rest, "")[1]) if rest else ("", "") for trail, rest in rests.items()}


def _bound_column(known: Sequence[Target], names: list[str], root: Path) -> int:
    """Which of a model's targets the folders name: its only class target, or the one with those classes."""
    keys = set(map(name_key, set(names)))
    columns = [column for column, target in enumerate(known) if target.is_class]
    if len(columns) > 1:
        columns = [column for column in columns if keys & set(map(name_key, known[column].classes))]
    if len(columns) != 1:
        raise DataError(
            f"The folders in {root} do not match exactly one class target of the model. "
            f"List the images in a table with the columns file, {', '.join(target.name for target in known)}."
        )
    return columns[0]
