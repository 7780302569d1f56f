"""A folder as a listing. Its class folders give the labels, or else its annotation files or masks do."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from linelens.core.errors import DataError
from linelens.core.layout import counted
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.data.annotations.attach import annotated_classes, attach_shapes, with_shape_classes
from linelens.data.annotations.image_annotation import UNNAMED, ImageAnnotation
from linelens.data.annotations.match import match_images
from linelens.data.annotations.search import Annotations, read_annotations, sidecars_below
from linelens.data.dataset import SPLIT_NAMES, SPLITS, Caution, cautions_in
from linelens.data.layout import holds_images, may_hold_places, split_of, trail_of
from linelens.data.listing import LABEL, OK, Item, Listing, Request, encode_classes, is_untagged, some, within
from linelens.data.masks import attach_masks, read_mask, separate_masks
from linelens.frames.files import walk

_LAYOUT = "Put the images in one folder per class, such as ok/ and scratch/, or list them in labels.csv."
_MAYBE_UNTAGGED = re.compile(
    r"[\W_]*(?:no[\W_]?(?:label|tag|class)s?|empty|null|unknown|undefined|unclassified|uncategori[sz]ed|unsorted"
    r"|unassigned|to[\W_]?(?:do|label|sort))[\W_]*"
)
"""Labelling tools put untagged images in folders of these names, which could also be those of defects."""


class NoLabelsError(DataError):
    """Neither folders nor annotations label the images."""


def list_folders(root: Path, request: Request, annotations: Annotations | None = None) -> Listing:
    """With `annotations`, these alone give the labels. Otherwise they are looked for."""
    files, masks = separate_masks(list(walk(root)), root)
    if not files:
        raise DataError(f"There are no images or videos in {root}. {_LAYOUT}")
    notes: list[str] = []
    found = annotations or read_annotations(sidecars_below(root), root, request)
    entries = match_images(found, files, root, notes)
    items = [Item(file) for file in files]
    attach_masks(items, masks, root, notes)
    trails = [file.parts[len(root.parts) : -1] for file in files]
    drawn = attach_shapes(items, entries, request)
    if annotations or (entries and not _are_classes(trails, drawn, entries, request)):
        names = _from_annotations(items, drawn, trails, request, notes)
        lack = f"that no annotation file lists (if they are good parts, move them into a folder {OK}/)"
    else:
        names, lack = _from_folders(root, items, trails, request, notes), "in no class folder"
    if request.all_good and not (request.is_later and any(names)):
        return _all_good(root, items, names, request, notes)
    if not any(names):
        raise NoLabelsError(f"The images in {root} have no labels. {_hint(root, notes)} {_LAYOUT}")
    if loose := [within(item.path, root) for item, name in zip(items, names, strict=True) if not name]:
        notes.append(Caution(f"Left out {counted(len(loose), 'file')} {lack}: {some(loose)}."))
    return with_shape_classes(_labelled(root, items, names, request, notes), request)


def _hint(root: Path, notes: list[str]) -> str:
    if cautions := cautions_in(notes):
        return " ".join(cautions)
    for images in filter(lambda folder: holds_images(folder.name), (root.absolute(), root.absolute().parent)):
        if any(may_hold_places(entry.name) for entry in images.parent.iterdir()):
            return f"Name {images.parent}, which also holds their annotations."
    return "If all are good parts, add --all-good."


def _labelled(root: Path, items: list[Item], names: list[str], request: Request, notes: list[str]) -> Listing:
    if untagged := [name for name in names if is_untagged(name)]:
        notes.append(f"Left out {counted(len(untagged), 'untagged image')}.")
    kept = [(item, name) for item, name in zip(items, names, strict=True) if name and not is_untagged(name)]
    if not kept:
        raise DataError(f"The images in {root} are all untagged. {_LAYOUT}")
    items, names = [item for item, _ in kept], [name for _, name in kept]
    targets = list(request.known or [Target(LABEL)])
    column = _bound_column(targets, names, root) if request.known else 0
    labels = np.full((len(items), len(targets)), np.nan)
    # The training folders decide how a class is spelled.
    order = sorted(range(len(items)), key=lambda index: (*SPLITS, "").index(items[index].split))
    targets[column], labels[order, column] = encode_classes(targets[column], [names[index] for index in order])
    return Listing(root, items, tuple(targets), labels, notes)


def _are_classes(
    trails: list[tuple[str, ...]], drawn: list[str], entries: dict[Path, ImageAnnotation], request: Request
) -> bool:
    """Whether the folders of annotated images are classes, and not days or batches."""
    folders = {trail: [name for name in trail_of(trail) if name not in SPLITS] for trail in set(trails)}
    shared = set.intersection(*map(set, folders.values())) if len(folders) > 1 else set()
    if not any(set(folders[trail]) - shared for trail, name in zip(trails, drawn, strict=True) if name):
        return False
    names = {name for own in folders.values() for name in own}
    has_shapes = any(entry.shapes for entry in entries.values())
    are_named_alike = has_shapes and OK not in drawn and names & set(map(name_key, drawn)) and not all(drawn)
    if are_named_alike or any(map(request.seems_good, names)):
        return True
    if request.good or request.known:
        return False
    # Where only one folder's images have defects, as with pass/ and fail/, the folders say more than the shapes.
    marked = {tuple(folders[trail][:1]) for trail, name in zip(trails, drawn, strict=True) if name not in ("", OK)}
    return has_shapes and () not in marked and any(own and (own[0],) not in marked for own in folders.values())


def _from_annotations(
    items: list[Item], drawn: list[str], trails: list[tuple[str, ...]], request: Request, notes: list[str]
) -> list[str]:
    """Set each item's split, and return its class. Good parts, which many tools do not list, may have a folder."""
    for item, trail in zip(items, trails, strict=True):
        item.split = split_of(trail) or item.split
    folders = [next(filter(request.seems_good, trail), "") for trail in trails]
    names = annotated_classes(items, drawn, request, notes, next(filter(None, folders), ""))
    return [name or folder for name, folder in zip(names, folders, strict=True)]


def _from_folders(
    root: Path, items: list[Item], trails: list[tuple[str, ...]], request: Request, notes: list[str]
) -> list[str]:
    """Set each item's split, and return its class. Under `--all-good`, folders that are days or batches give none."""
    classes = {name_key(name) for target in request.known or () for name in target.classes} | request.good_keys
    trails = [tuple(name for name in trail if not holds_images(name) or name_key(name) in classes) for trail in trails]
    if not any(trails) and name_key(root.resolve().name) in classes:
        trails = [(root.resolve().name,)] * len(items)
    places = _places(root, trails, classes)
    for item, trail in zip(items, trails, strict=True):
        item.split = places[trail][0] or item.split
    names = [places[trail][1] for trail in trails]
    keys = set(map(name_key, set(names))) - {""}
    may_be_batches = request.all_good and not keys & classes and not any(map(request.seems_good, keys))
    if may_be_batches and keys and request.is_later:  # Corrections often hold defects alone.
        notes.append(f"The folders in {root} are classes. If they hold good parts, move them into {OK}/.")
    elif may_be_batches or not keys:
        if any(item.mask for item in items):
            notes.append(f"The masks give the labels: {OK} where one is blank, and {UNNAMED} where it is not.")
        return [(UNNAMED if read_mask(item.mask).any() else OK) if item.mask else "" for item in items]
    if (unclear := sorted(filter(_MAYBE_UNTAGGED.fullmatch, keys - classes))) and not request.targets:
        raise DataError(
            f"Is {unclear[0]}/ in {root} a class? Labelling tools put untagged images in a folder of that name. "
            f"To leave them out, rename it unlabelled/. If it is a class, add --targets {LABEL}:class, or rename it."
        )
    return names


def _all_good(root: Path, items: list[Item], names: list[str], request: Request, notes: list[str]) -> Listing:
    """`--all-good` never overrules a label."""
    if others := sorted(name for name in set(names) if name and not request.seems_good(name)):
        option = next(filter(request.seems_good, names), OK)
        raise DataError(
            f"--all-good would also count {some(others)} in {root} as good parts. "
            f"Name the good class instead, with --good {option}, or name a folder of good parts alone."
        )
    targets, columns = zip(*request.all_good_labels(len(items)), strict=True)
    return Listing(root, items, targets, np.stack(columns, axis=1), notes)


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
