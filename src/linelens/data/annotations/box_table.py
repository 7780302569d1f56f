"""Annotations in a table: a row for each box, Label Studio's CSV, and Roboflow's one-hot `_classes.csv`."""

import json
from collections.abc import Sequence

import numpy as np

from linelens.core.errors import DataError
from linelens.core.text import name_key
from linelens.data.annotations.image_annotation import FRACTIONS, ImageAnnotation, rectangle, stated_size
from linelens.data.annotations.label_studio import read_tasks
from linelens.data.columns import find_column, read_splits, worded_columns
from linelens.data.numbers import read_values
from linelens.data.tables import Table

ONE_HOT = "_classes.csv"
_BOXES = {
    "xmin ymin xmax ymax": "corners",
    "x1 y1 x2 y2": "corners",
    "x0 y0 x1 y1": "corners",
    "xtl ytl xbr ybr": "corners",
    "left top right bottom": "corners",
    "xcenter ycenter width height": "centre",
    "xcenter ycenter w h": "centre",
    "centerx centery width height": "centre",
    "cx cy w h": "centre",
    "cx cy width height": "centre",
    "x y w h": "size",
    "x y width height": "size",
    "left top width height": "size",
    "xmin ymin w h": "size",
    "xmin ymin width height": "size",
}
_CLASSES = ("class_name", "label_name", "category_name", "class", "label", "category", "defect", "defect_type", "name")
_ALSO_CLASSES = ("type", "class_id", "category_id")


def box_columns(table: Table) -> tuple[list[str], str]:
    """The keys of a box's four columns and what they measure; nothing if the table has none."""
    plain = {key.replace("_", "").replace("-", "").replace("centre", "center"): key for key in table.columns}
    plain |= {name.removeprefix("b").removeprefix("box"): key for name, key in plain.items() if "box" in name[:4]}
    plain |= {name.removeprefix("box"): key for name, key in plain.items()}
    for names, kind in _BOXES.items():
        if all(name in plain for name in names.split()):
            return [plain[name] for name in names.split()], kind
    return [], ""


def read_annotation_table(table: Table, group: str | None) -> list[ImageAnnotation] | None:
    """None for a plain label table."""
    if table.path.name.lower() == ONE_HOT:
        return _one_hot(table)
    if drawn := [key for key, cells in table.columns.items() if any(cell.startswith("[{") for cell in cells)]:
        return read_tasks(table.path, [_task(table, index, drawn) for index in range(len(table.rows))])
    keys, kind = box_columns(table)
    return _boxes(table, keys, kind, group) if keys else None


def _task(table: Table, index: int, drawn: Sequence[str]) -> dict[str, object]:
    cells = {key: cells[index] for key, cells in table.columns.items()}
    return cells | {key: json.loads(cells[key] or "[]") for key in drawn} | {"image": cells["file"]}


def _one_hot(table: Table) -> list[ImageAnnotation]:
    """A row without a 1 is untagged, and gives no entry."""
    marks = {table.names[key]: read_values(table, key) for key in table.columns if key != "file"}
    tags = [[name for name, column in marks.items() if column[index] > 0] for index in range(len(table.rows))]
    return [
        ImageAnnotation(table.path, file, tags=own)
        for file, own in zip(table.columns["file"], tags, strict=True)
        if own
    ]


def _boxes(table: Table, keys: list[str], kind: str, group: str | None) -> list[ImageAnnotation]:
    boxes = np.stack([read_values(table, key) for key in keys], axis=1)
    in_fractions = not (boxes > 1).any()
    if kind == "centre":
        boxes[:, :2] -= boxes[:, 2:] / 2
    if kind != "corners":
        boxes[:, 2:] += boxes[:, :2]
    blank = [""] * len(table.rows)
    labels = table.columns.get(class_column(table), blank)
    groups = table.columns.get(find_column(table, group, "--group") if group else "group", blank)
    sides = [
        next((read_values(table, key) for key in (f"image_{side}", side) if key in table.columns.keys() - keys), None)
        for side in ("height", "width")
    ]
    entries: dict[str, ImageAnnotation] = {}
    for index, (file, split) in enumerate(zip(table.columns["file"], read_splits(table), strict=True)):
        if not file:
            raise table.error("file", index, "is empty, but the row is not. Name a file or delete the row.")
        size_hw = FRACTIONS if in_fractions else stated_size(*(None if s is None else s[index] for s in sides))
        new = ImageAnnotation(table.path, file, size_hw=size_hw, split=split, group=name_key(groups[index]))
        entry, gaps = entries.setdefault(file, new), np.isnan(boxes[index])
        if gaps.all() or not boxes[index].any():
            entry.tags += [labels[index]] if labels[index] else []
        elif gaps.any():
            raise table.error(keys[gaps.argmax()], index, "leaves the box incomplete. Give all four numbers, or none.")
        else:
            entry.shapes.append(rectangle(labels[index], boxes[index].tolist()))
    return list(entries.values())


def class_column(table: Table) -> str:
    """The key of the boxes' class, if any: the column with a usual name, or else the only one that holds words."""
    keys = [key for key in (*_CLASSES, *_ALSO_CLASSES) if key in table.columns][:1] or worded_columns(table)
    if len(keys) > 1 and box_columns(table)[0]:
        names = " or ".join(table.names[key] for key in keys)
        raise DataError(f"{table.path} holds boxes, whose class may be in {names}. Call that column 'class'.")
    return keys[0] if keys else ""
