"""A label table as a listing: its paths, splits, groups, masks and frame ranges."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from linelens.core.errors import DataError
from linelens.core.layout import counted
from linelens.core.text import name_key
from linelens.data.annotations.attach import annotated_classes, attach_shapes, with_shape_classes
from linelens.data.annotations.box_table import box_columns
from linelens.data.annotations.match import match_images
from linelens.data.annotations.search import Annotations, own_annotations, read_annotations, sidecars_near
from linelens.data.columns import (
    RESERVED,
    Labels,
    count_proposals,
    find_column,
    inferred_targets,
    known_targets,
    named_targets,
    read_splits,
    worded_columns,
)
from linelens.data.finder import ImageFinder
from linelens.data.listing import LABEL, Item, Listing, Request, within
from linelens.data.masks import attach_masks, masks_near, separate_masks
from linelens.data.numbers import read_number
from linelens.data.tables import TABLE_SUFFIXES, Table, column_key
from linelens.frames.files import entries, walk


def list_table(table: Table, request: Request) -> Listing:
    path = table.path
    notes: list[str] = []
    group_key = "group"
    if request.group and (not request.is_later or column_key(request.group) in table.columns):
        group_key = find_column(table, request.group, "--group")
    # Paths come first: a row without one is a total or a remark, and would spoil the columns' types.
    files = _paths(table, "file")
    if None in files:
        raise table.error("file", files.index(None), "is empty, but the row is not. Name a file or delete the row.")
    items = [Item(file, row=row) for file, row in zip(files, table.rows, strict=True) if file]
    drawn = _attach_annotations(table, items, request, notes)
    if any(drawn) and table.columns.keys() <= {*RESERVED, group_key}:  # The table only adds groups or a split.
        key = next((column_key(target.name) for target in request.known or () if target.is_class), LABEL)
        table.columns[key], table.names[key] = annotated_classes(items, drawn, request, notes), key
    labels = _labels(table, group_key, request, notes)
    notes += [] if request.known else count_proposals(labels, request.targets or ())
    groups = table.columns.get(group_key, [""] * len(files))
    for target, _ in labels:  # A target called `split` or `end` has no other job.
        table.columns.pop(column_key(target.name), None)
    details = zip(items, read_splits(table), groups, _paths(table, "mask"), strict=True)
    for index, (item, split, group, mask) in enumerate(details):
        item.split, item.group, item.mask = split or item.split, name_key(group) or item.group, mask
        _read_frames(table, index, item)
    if "mask" not in table.columns:
        attach_masks(items, masks_near(items, path.parent), path.parent, notes)
    if group_key in table.names and (loose := groups.count("")):
        notes.append(f"{counted(loose, 'row')} without a {table.names[group_key]}: each is a group of its own.")
    targets, columns = zip(*labels, strict=True)
    return with_shape_classes(Listing(path, items, targets, np.stack(columns, axis=1), notes), request)


def _attach_annotations(table: Table, items: list[Item], request: Request, notes: list[str]) -> list[str]:
    root = table.path.parent
    sidecars = [path for path in sidecars_near((item.path for item in items), root) if path != table.path]
    found = read_annotations(sidecars, root, replace(request, group=None))
    # Another label table is another choice of DATA.
    found.unread = [path for path in found.unread if path.parent != root or path.suffix.lower() not in TABLE_SUFFIXES]
    if (boxes := box_columns(table)[0]) and not request.target_keys & set(boxes):
        found.entries += (own_annotations(table, None) or Annotations()).entries
    files = dict.fromkeys([*(item.path for item in items), *(_images_below(root) if found.entries else ())])
    return attach_shapes(items, match_images(found, files, root, notes), request)


def _images_below(root: Path) -> list[Path]:
    return separate_masks(list(walk(root)), root)[0]


def _labels(table: Table, group_key: str, request: Request, notes: list[str]) -> list[Labels]:
    if request.known:
        unlabelled = request.all_good and not request.target_keys & table.columns.keys() and not worded_columns(table)
        return request.all_good_labels(len(table.rows)) if unlabelled else known_targets(table, request.known)
    if request.all_good:
        return _all_good(table, group_key, request, notes)
    if request.targets:
        return named_targets(table, request.targets)
    return inferred_targets(table, group_key if group_key in table.columns else None, notes, request.good_keys)


def _all_good(table: Table, group_key: str, request: Request, notes: list[str]) -> list[Labels]:
    """The one good class, and the targets that were named. `--all-good` never overrules a label."""
    for key in table.columns.keys() - {*RESERVED, group_key} - (request.target_keys - {LABEL}):
        names = set(map(name_key, set(table.columns[key]))) - {""}
        if len(names) > 1 and (key == LABEL or any(map(request.seems_good, names))):
            raise DataError(
                f"{table.path} has several labels under {table.names[key]}, so --all-good does not fit. "
                "Name the good ones with --good."
            )
    named = [pair for pair in named_targets(table, request.targets or ()) if pair[0].name != LABEL]
    used = {*RESERVED, LABEL, group_key, *(column_key(target.name) for target, _ in named)}
    notes += [
        f"Column {name} is left out, as --targets does not name it."
        for key, name in table.names.items()
        if key not in used
    ]
    return request.all_good_labels(len(table.rows)) + named


def _read_frames(table: Table, index: int, item: Item) -> None:
    file = item.path
    item.start, item.end = _frame_number(table, "start", index), _frame_number(table, "end", index)
    if item.start is not None and item.end is not None and item.end < item.start:
        raise table.error("end", index, f"comes before the start, {item.start}.")
    if file.is_dir():
        item.stills = separate_masks([file / name for name, is_dir in entries(file) if not is_dir], file)[0]
        if not item.stills:
            raise table.error("file", index, "is a folder without images.")


def _frame_number(table: Table, key: str, index: int) -> int | None:
    if key not in table.columns or not table.columns[key][index]:
        return None
    reading = read_number(table.columns[key][index])
    if reading and not reading.unit and not reading.is_ambiguous:
        number = next(iter(reading.values.values()))
        if number >= 0 and number.is_integer():
            return int(number)
    raise table.error(key, index, "is not a frame number. Write plain digits; the first frame is 0.")


def _paths(table: Table, key: str) -> list[Path | None]:
    """A column's paths, relative to the table. As on Windows, either slash and any case will do.

    An image is also found without its extension, and by its name where the path is a URL or of another PC.
    """
    if key not in table.columns:
        return [None] * len(table.rows)

    @cache
    def names_in(folder: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for entry in folder.iterdir() if folder.is_dir() else ():
            names.setdefault(name_key(entry.name), []).append(entry.name)
        return names

    def locate(path: Path) -> Path | None:
        if os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it takes any text without raising
            return path
        folder = locate(path.parent) if path.parent != path and len(path.parts) < 100 else None
        alike = names_in(folder).get(name_key(path.name), []) if folder else []
        return folder / alike[0] if folder and len(alike) == 1 else None

    cells = table.columns[key]
    paths = [locate(table.path.parent / cell.replace("\\", "/")) if cell else None for cell in cells]
    missing = [index for index, path in enumerate(paths) if path is None and cells[index]]
    if missing and key == "file":
        _find_by_name(table, paths, missing)
        missing = [index for index in missing if paths[index] is None]
    if missing:
        more = f" The same goes for {counted(len(missing) - 1, 'more row')}." if len(missing) > 1 else ""
        raise table.error(key, missing[0], f"does not exist. Paths start from the table's folder.{more}")
    return paths


def _find_by_name(table: Table, paths: list[Path | None], missing: list[int]) -> None:
    root, cells = table.path.parent, table.columns["file"]
    finder = ImageFinder(_images_below(root), root)
    owners = {path: cell for path, cell in zip(paths, cells, strict=True) if path}
    for index in missing:
        found = finder.named(cells[index], table.path, any_extension=False)
        if len(found) > 1:
            options = " or ".join(within(file, root) for file in found[:2])
            raise table.error("file", index, f"may be {options}. Give its whole path, from the table's folder.")
        # Where two paths lead to one image, at least one of them means another.
        if found and owners.setdefault(found[0], cells[index]) == cells[index]:
            paths[index] = found[0]
