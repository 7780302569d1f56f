"""YOLO: a text file for each image, beside it or under labels/, and the classes' names in a file of their own."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from linelens.data.annotations.image_annotation import FRACTIONS, ImageAnnotation, outline, rectangle
from linelens.data.tables import read_text

_FRACTION = rb"-?(?:[01](?:[.,]\d*)?|[.,]\d+|\d(?:\.\d*)?[eE][-+]\d+)"
FIRST_LINE = re.compile(rb"\W*\d+(?:\.0+)?(?:[ \t]+%b){4}(?!\S)" % _FRACTION)
NAMES_FILE = re.compile(r".*\.(?:ya?ml|names|labels)|_?(?:classes|labels|names)\.txt", re.IGNORECASE)
_SLACK = 0.5
"""How far beyond the image a coordinate may lie, as a share of its size, before it cannot be a fraction."""


def read_names(path: Path, encoding: str | None) -> dict[int, str]:
    """The classes by number. Empty for a YAML file about something else."""
    text = read_text(path, encoding)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(name.strip() for name in text.strip().splitlines()))
    if not re.search(r"\bnames\b", text):
        return {}
    try:
        content = yaml.load(text, yaml.BaseLoader)  # It leaves every value as text: `no` and `007` are classes.
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    names = content.get("names", []) if isinstance(content, dict) else []
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
    return {int(number): str(name) for number, name in pairs}


def read_yolo(path: Path, text: str, names: dict[int, str]) -> list[ImageAnnotation]:
    """A line is a class and either a box by its centre and size, or the corners of a polygon."""
    entry = ImageAnnotation(path, "", size_hw=FRACTIONS, is_paired=True)
    for row, words in enumerate(map(str.split, text.splitlines()), 1):
        try:
            if words:
                _add(entry, [float(word.replace(",", ".")) for word in words], names)
        except ValueError as error:
            raise ValueError(f"line {row}: {error}") from None
    return [entry]


def _add(entry: ImageAnnotation, numbers: Sequence[float], names: dict[int, str]) -> None:
    kind, *values = numbers
    values = values[: len(values) // 2 * 2]  # An odd last number is a track or a confidence.
    if not kind.is_integer() or len(values) < 4 or not all(-_SLACK <= value <= 1 + _SLACK for value in values):
        raise ValueError("expected a class number, then at least four numbers from 0 to 1")
    if names and int(kind) not in names:
        raise ValueError(f"class {kind:g} has no name; the list of classes ends at {max(names)}")
    label = names.get(int(kind), f"class {kind:g}")
    if len(values) > 4:
        entry.shapes.append(outline(label, values))
    else:
        x, y, width, height = values
        entry.shapes.append(rectangle(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)))
