"""Label Studio's own exports: JSON, JSON-MIN, and CSV with JSON in its cells. Coordinates are in percent."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from linelens.data.annotations.image_annotation import ImageAnnotation, box, ellipse, outline, rectangle, stated_size
from linelens.data.shapes import Shape


def read_tasks(path: Path, tasks: Iterable[dict[str, Any]]) -> list[ImageAnnotation]:
    """A task that nobody finished is not annotated. Of several annotations, the last counts."""
    entries = {}
    for task in tasks:
        if "annotations" not in task:
            if task.get("annotation_id", True):
                entries[_image(task)] = _entry(path, _image(task), _short_regions(task))
        elif done := [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]:
            regions = [result | result["value"] for result in done[-1]["result"] if "value" in result]
            entries[_image(task["data"])] = _entry(path, _image(task["data"]), regions)
    return list(entries.values())


def _image(fields: dict[str, Any]) -> str:
    return str(fields.get("image") or next(value for value in fields.values() if "/" in str(value)))


def _short_regions(task: dict[str, Any]) -> list[dict[str, Any]]:
    """JSON-MIN keeps regions under the name that the project gave them, and a choice as plain text."""
    lists = [value for value in task.values() if isinstance(value, list)]
    regions = [region for value in lists for region in value if isinstance(region, dict)]
    choices = [task[key] for key in ("choice", "choices", "label") if isinstance(task.get(key), str | dict)]
    return regions + [choice if isinstance(choice, dict) else {"choices": [choice]} for choice in choices if choice]


def _entry(path: Path, image: str, regions: list[dict[str, Any]]) -> ImageAnnotation:
    entry = ImageAnnotation(path, image)
    # With separate <Labels>, a region is listed twice under one id, once without its class.
    for region in {region.get("id", id(region)): region for region in sorted(regions, key=_classes)}.values():
        size_hw = stated_size(region.get("original_height"), region.get("original_width"))
        entry.size_hw = size_hw or entry.size_hw
        if size_hw and ("x" in region or "points" in region):
            entry.shapes += [_shape(label, region, np.divide(size_hw[::-1], 100)) for label in _classes(region) or [""]]
        else:
            entry.tags += _classes(region)
            entry.has_unread_shapes |= "rle" in region
    return entry


def _classes(region: dict[str, Any]) -> list[str]:
    return [str(name) for key, names in region.items() if key.endswith(("labels", "choices")) for name in names]


def _shape(label: str, region: dict[str, Any], scale: np.ndarray) -> Shape:
    if "points" in region:
        return outline(label, region["points"] * scale)
    corner, degrees = (region["x"], region["y"]) * scale, region.get("rotation", 0)
    if "radiusX" in region:
        return ellipse(label, corner, (region["radiusX"], region["radiusY"]) * scale, degrees)
    if "height" not in region:
        return box(label, corner)
    return rectangle(label, [*corner, *(corner + (region["width"], region["height"]) * scale)], degrees, corner)
