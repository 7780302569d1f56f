"""COCO: one JSON file that lists images, categories, and annotations with a box, polygons or a run-length mask."""

from pathlib import Path
from typing import Any

from linelens.data.annotations.image_annotation import (
    ImageAnnotation,
    from_runs,
    outline,
    rectangle,
    stated_size,
    traced,
)
from linelens.data.layout import split_named
from linelens.data.shapes import Shape


def read_coco(path: Path, content: dict[str, Any]) -> list[ImageAnnotation]:
    classes = {str(category["id"]): str(category["name"]) for category in content["categories"]}
    entries = {
        str(image["id"]): ImageAnnotation(
            path,
            image["file_name"],
            size_hw=stated_size(image.get("height"), image.get("width")),
            split=split_named(path.stem),
        )
        for image in content["images"]
    }
    if len(entries) < len(content["images"]):
        raise ValueError("two images have the same id")
    for annotation in content["annotations"]:
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image not in entries or category not in classes:
            missing = f"category {category}" if image in entries else f"image {image}"
            raise ValueError(f"an annotation names {missing}, which is not listed")
        if shape := _shape(classes[category], annotation):
            entries[image].shapes.append(shape)
        else:
            entries[image].tags.append(classes[category])
    return list(entries.values())


def _shape(label: str, annotation: dict[str, Any]) -> Shape | None:
    pieces = annotation.get("segmentation") or []
    if isinstance(pieces, dict):
        runs, (rows, columns) = pieces["counts"], pieces["size"]
        return traced(label, from_runs(_unpacked(runs) if isinstance(runs, str) else runs, columns, rows).T)
    if pieces and not isinstance(pieces[0], list):
        pieces = [pieces]
    if polygons := [piece for piece in pieces if len(piece) >= 6]:
        return outline(label, *polygons)
    if not any(annotation.get("bbox") or ()):
        return None
    x, y, width, height = map(float, annotation["bbox"][:4])
    degrees = (annotation.get("attributes") or {}).get("rotation", 0)  # CVAT's
    return rectangle(label, (x, y, x + width, y + height), float(degrees))


def _unpacked(text: str) -> list[int]:
    """Runs from their text form: signed numbers of five bits a letter, from the fourth on as differences."""
    runs: list[int] = []
    number = shift = 0
    for letter in text:
        bits = ord(letter) - 48
        number, shift = number | (bits & 31) << shift, shift + 5
        if not bits & 32:
            number -= (bits >> 4 & 1) << shift
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
