"""CVAT's own XML for images."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from linelens.data.annotations.image_annotation import (
    ImageAnnotation,
    box,
    ellipse,
    from_runs,
    line,
    outline,
    rectangle,
    stated_size,
    traced,
)
from linelens.data.layout import split_named
from linelens.data.shapes import Shape


def read_cvat(path: Path, root: Element) -> list[ImageAnnotation]:
    if root.find("track") is not None:
        raise ValueError("it holds tracks through a video; export the task as 'CVAT for images', with its images")
    entries = []
    for image in root.iterfind("image"):
        size_hw = stated_size(image.get("height"), image.get("width"))
        entry = ImageAnnotation(
            path, image.attrib["name"], size_hw=size_hw, split=split_named(image.get("subset", path.stem))
        )
        for node in image:
            if shape := _shape(node.tag, node.attrib):
                entry.shapes.append(shape)
            else:
                entry.tags.append(node.attrib["label"])
        entries.append(entry)
    return entries


def _shape(kind: str, fields: dict[str, str]) -> Shape | None:
    def numbers(*names: str) -> list[float]:
        return [float(text) for name in names for text in re.split("[,;]", fields[name])]

    label, degrees = fields["label"], float(fields.get("rotation", 0))
    if kind == "box":
        return rectangle(label, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if kind == "ellipse":
        return ellipse(label, numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    if kind == "mask":
        rows, columns, *runs = map(int, numbers("height", "width", "rle"))
        return traced(label, from_runs(runs, rows, columns), *numbers("left", "top"))
    if "points" in fields:
        return (
            outline(label, numbers("points"))
            if kind == "polygon"
            else (line if kind == "polyline" else box)(label, numbers("points"))
        )
    return None
