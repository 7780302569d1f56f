"""From what annotation files say to each image's shapes, in its own pixels, and to the class that they give it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from linelens.core.errors import DataError
from linelens.core.layout import counted
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.core.threads import available_cores, ordered_map
from linelens.data.annotations.image_annotation import FRACTIONS, ImageAnnotation
from linelens.data.dataset import Caution
from linelens.data.listing import OK, UNTAGGED, Item, Listing, Request, encode_classes, is_untagged, some
from linelens.data.shapes import Shape
from linelens.frames.sources import file_spans
from linelens.frames.view import same_shape


def _size_of(image: Path) -> tuple[int, ...] | None:
    pixels = next(file_spans(image, grey=True, threads=1)).load()[0].pixels
    return None if pixels is None else pixels.shape[:2]


def _in_pixels(pair: tuple[Path, ImageAnnotation]) -> list[Shape]:
    """An unreadable image keeps its shapes as they are. The audit reports it."""
    image, entry = pair
    if not entry.shapes or not (size_hw := _size_of(image)):
        return entry.shapes
    stated = entry.size_hw or size_hw
    if stated != FRACTIONS and not same_shape(list(map(round, stated)), size_hw):
        sizes = f"an image of {stated[0]:g}x{stated[1]:g} (height x width), but {image} is {size_hw[0]}x{size_hw[1]}"
        raise DataError(f"{entry.source} was drawn on {sizes}. Was it turned or cropped since? Export both again.")
    x_scale, y_scale = size_hw[1] / stated[1], size_hw[0] / stated[0]
    shapes = []
    for label, (left, top, right, bottom), polygons in entry.shapes:
        left, right = _span(left * x_scale, right * x_scale, size_hw[1])
        top, bottom = _span(top * y_scale, bottom * y_scale, size_hw[0])
        if left >= right or top >= bottom:
            raise DataError(f"{entry.source}: a shape of the class {label!r} lies outside {image}.")
        corners = tuple(tuple((x * x_scale, y * y_scale) for x, y in polygon) for polygon in polygons)
        shapes.append(Shape(label, (left, top, right, bottom), corners))
    return list(dict.fromkeys(shapes))


def _span(low: float, high: float, size: int) -> tuple[float, float]:
    """At least a pixel long, and cut off at the image's border."""
    return round(max(min(low, high - 1), 0.0), 3), round(min(max(high, min(low + 1, 1.0)), float(size)), 3)


def attach_shapes(items: Sequence[Item], entries: dict[Path, ImageAnnotation], request: Request) -> list[str]:
    """Give items their shapes, and return the class that these give each: its largest defect's, or else a tag.

    A shape of a good class outlines a part and no defect, and is dropped. An item without an entry gets no class.
    """
    good = request.named_good | {OK}
    listed = {item.path: entries[item.path] for item in items if item.path in entries}
    drawn = dict(zip(listed, ordered_map(_in_pixels, listed.items(), available_cores()), strict=True))
    has_splits = len({entry.split for entry in listed.values()}) > 1
    blank = _blank_class(listed.values(), request)
    names = []
    for item in items:
        if (entry := entries.get(item.path)) is None:
            names.append("")
            continue
        shapes = sorted(drawn[item.path], key=lambda shape: -shape.box_area)
        said = [shape.label for shape in shapes] + sorted(entry.tags, key=is_untagged)
        bad = [name for name in said if name_key(name) not in good]
        defects = tuple(shape for shape in drawn[item.path] if name_key(shape.label) not in good)
        item.shapes = defects if defects or not bad else None
        item.split, item.group = item.split or (entry.split if has_splits else ""), item.group or entry.group
        names.append([*sorted(bad, key=request.seems_good), *said, blank][0])
    return names


def _blank_class(entries: Collection[ImageAnnotation], request: Request) -> str:
    """Of an image without any mark. Where good parts are marked too, or images only tagged, nobody has looked at it."""
    used = {name_key(name) for entry in entries for name in (*entry.tags, *(shape.label for shape in entry.shapes))}
    only_tags = used and not any(entry.shapes or entry.has_unread_shapes for entry in entries)
    if OK in request.named_good:
        return UNTAGGED if only_tags and OK in used else OK
    return UNTAGGED if only_tags or any(map(request.seems_good, used - {OK})) else OK


def annotated_classes(
    items: Sequence[Item], drawn: list[str], request: Request, notes: list[str], good_name: str = ""
) -> list[str]:
    """The classes that `attach_shapes` gave, as labels. `ok` takes the name of a model's good class, or `good_name`."""
    known = [target for target in request.known or () if target.good]
    if known and not any(OK in map(name_key, target.classes) for target in known):
        good_name = known[0].good[0]
    if OK in drawn and any(item.shapes for item in items):
        notes.append(f"{counted(drawn.count(OK), 'listed image')} without a defect drawn: of class {good_name or OK}.")
    return [(good_name or OK) if name == OK else name for name in drawn]


def with_shape_classes(listing: Listing, request: Request) -> Listing:
    """Add the shapes' classes to the class target that they fit best, and spell them as it does."""
    drawn = Counter(shape.label for item in listing.items for shape in item.shapes or ())
    columns = [column for column, target in enumerate(listing.targets) if target.is_class]
    if not drawn or not columns:  # With no defect drawn anywhere, a blank annotation says nothing of places.
        listing.notes.extend([Caution("The annotations are not used, since no target is a class.")] if drawn else [])
        return replace(listing, items=[replace(item, shapes=None) for item in listing.items])

    def fit(target: Target) -> tuple[int, bool]:
        shared = set(map(name_key, target.classes)) & set(map(name_key, drawn))
        return len(shared), any(map(request.seems_good, target.classes))

    targets = list(listing.targets)
    column = max(columns, key=lambda column: fit(targets[column]))
    targets[column], numbers = encode_classes(targets[column], list(drawn))
    spelled = {
        name: targets[column].classes[number] for name, number in zip(drawn, numbers.astype(np.int64), strict=True)
    }
    good = [label for label, name in enumerate(targets[column].classes) if request.seems_good(name)]
    doubtful = []
    for item, label in zip(listing.items, listing.labels[:, column].tolist(), strict=True):
        if item.shapes:
            item.shapes = tuple(shape._replace(label=spelled[shape.label]) for shape in item.shapes)
            doubtful += [item.path.name] if label in good and not request.seems_good(item.shapes[0].label) else []
        elif label not in good:
            item.shapes = None  # It has a defect that nobody drew.
    if doubtful:
        listing.notes.append(
            Caution(f"{counted(len(doubtful), 'image')} labelled good, but with a defect drawn: {some(doubtful)}.")
        )
    return replace(listing, targets=tuple(targets))
