"""A label table as a listing: its paths, splits, groups, masks and frame ranges."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from linelens.core.layout import counted
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.data.columns import find_column, inferred_targets, known_targets, named_targets
from linelens.data.dataset import SPLIT_NAMES
from linelens.data.listing import Item, Listing
from linelens.data.masks import attach_masks, masks_near, separate_masks
from linelens.data.numbers import read_number
from linelens.data.tables import Table, column_key, read_table
from linelens.frames.files import entries


def list_table(path: Path, targets: Sequence[str] | None, group: str | None, known: Sequence[Target] | None) -> Listing:
    table = read_table(path)
    notes: list[str] = []
    group_key = find_column(table, group, "--group") if group else "group"
    # Paths come first: a row without one is a total or a remark, and would spoil the columns' types.
    files = _paths(table, "file")
    if None in files:
        raise table.error("file", files.index(None), "is empty, but the row is not. Name a file or delete the row.")
    if known:
        labels = known_targets(table, known)
    elif targets:
        labels = named_targets(table, targets)
    else:
        labels = inferred_targets(table, group_key if group_key in table.columns else None, notes)
    groups = table.columns.get(group_key, [""] * len(files))
    for target, _ in labels:  # A target called `split` or `end` has no other job.
        table.columns.pop(column_key(target.name), None)
    details = zip(files, groups, _paths(table, "mask"), strict=True)
    items = [_item(table, index, file, group, mask) for index, (file, group, mask) in enumerate(details) if file]
    if "mask" not in table.columns:
        attach_masks(items, masks_near(items, path.parent), path.parent, notes)
    if group_key in table.names and (loose := groups.count("")):
        notes.append(f"{counted(loose, 'row')} without a {table.names[group_key]}: each is a group of its own.")
    return Listing(path, items, tuple(t for t, _ in labels), np.stack([c for _, c in labels], axis=1), notes)


def _item(table: Table, index: int, file: Path, group: str, mask: Path | None) -> Item:
    item = Item(file, group=name_key(group), mask=mask, row=table.rows[index])
    if "split" in table.columns and (split := table.columns["split"][index]):
        if split.casefold() not in SPLIT_NAMES:
            raise table.error("split", index, "is not train, val or test.")
        item.split = SPLIT_NAMES[split.casefold()]
    item.start, item.end = _frame_number(table, "start", index), _frame_number(table, "end", index)
    if item.start is not None and item.end is not None and item.end < item.start:
        raise table.error("end", index, f"comes before the start, {item.start}.")
    if file.is_dir():
        item.stills = separate_masks([file / name for name, is_dir in entries(file) if not is_dir], file)[0]
        if not item.stills:
            raise table.error("file", index, "is a folder without images.")
    return item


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
    """A column's paths, relative to the table. As on Windows, either slash and any case will do."""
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
    if missing:
        more = f" The same goes for {counted(len(missing) - 1, 'more row')}." if len(missing) > 1 else ""
        raise table.error(key, missing[0], f"does not exist. Paths start from the table's folder.{more}")
    return paths
