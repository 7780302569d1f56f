"""LabelMe: a JSON file for each image. The old web tool's XML, which CVAT exports, is read with VOC."""

import base64
import math
from pathlib import Path
from typing import Any

from linelens.data.annotations.image_annotation import ImageAnnotation, box, ellipse, line, outline, stated_size, traced
from linelens.data.shapes import Shape
from linelens.frames.sources import read_still


def read_labelme(path: Path, content: dict[str, Any]) -> list[ImageAnnotation]:
    shapes = [_shape(drawn) for drawn in content["shapes"]]
    tags = [name for name, is_set in (content.get("flags") or {}).items() if is_set]
    size_hw = stated_size(content.get("imageHeight"), content.get("imageWidth"))
    return [ImageAnnotation(path, content.get("imagePath") or "", shapes, tags, size_hw, is_paired=True)]


def _shape(drawn: dict[str, Any]) -> Shape:
    label, points, kind = str(drawn["label"] or ""), drawn["points"], drawn.get("shape_type") or "polygon"
    if kind == "circle":
        return ellipse(label, points[0], math.dist(*points))
    if kind in ("line", "linestrip"):
        return line(label, points)
    if kind == "mask":
        frame = read_still(base64.b64decode(drawn["mask"]), grey=True)
        if frame.pixels is None:
            raise ValueError(f"a mask of the class {label!r} cannot be read: {frame.fault}")
        return traced(label, frame.pixels > 0, *map(int, points[0]))
    return box(label, points) if kind in ("rectangle", "point", "points") else outline(label, points)
