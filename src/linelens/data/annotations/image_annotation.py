"""What an annotation file says of one image, and the shapes that readers make."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from linelens.data.shapes import Shape
from linelens.frames.opencv import opencv

FRACTIONS = (1.0, 1.0)
"""The stated size of an image whose coordinates run from 0 to 1."""
_MOST_PIXELS = 1 << 30
UNNAMED = "defect"
"""The class of a shape that has none."""


@dataclass
class ImageAnnotation:
    source: Path
    image: str
    """The image's path as the file states it."""
    shapes: list[Shape] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    """Classes without a place."""
    size_hw: tuple[float, float] | None = None
    """The size of the image that was drawn on, where it is stated."""
    split: str = ""
    group: str = ""
    is_paired: bool = False
    """Whether the file is of this image alone. Its own name then counts first, as the stated one is often stale."""
    is_mention: bool = False
    """Whether the file only lists the image, as train.txt does."""
    has_unread_shapes: bool = False


def stated_size(height: float | str | None, width: float | str | None) -> tuple[float, float] | None:
    """Some tools state 0, or nothing."""
    size_hw = float(height or 0), float(width or 0)
    return size_hw if all(0 < side < math.inf for side in size_hw) else None


def box(label: str, corners: ArrayLike) -> Shape:
    """The box around (x, y) corners in any order."""
    points = np.asarray(corners, float).reshape(-1, 2)
    if not np.isfinite(points).all() or not len(points):
        raise ValueError(f"a shape of the class {label!r} has no usable coordinates")
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return Shape(label.strip() or UNNAMED, (left, top, right, bottom))


def outline(label: str, *polygons: ArrayLike) -> Shape:
    pieces = [np.asarray(polygon, float).reshape(-1, 2) for polygon in polygons]
    corners = tuple(tuple((x, y) for x, y in piece.tolist()) for piece in pieces)
    return box(label, np.vstack(pieces))._replace(polygons=corners)


def line(label: str, corners: ArrayLike) -> Shape:
    """An outline that goes out and back."""
    points = np.asarray(corners, float).reshape(-1, 2)
    return outline(label, np.vstack([points, points[::-1]]))


def rectangle(label: str, xyxy: Sequence[float], degrees: float = 0, pivot: ArrayLike | None = None) -> Shape:
    """A box, turned clockwise about `pivot` or else its centre."""
    left, top, right, bottom = xyxy
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    if not degrees:
        return box(label, corners)
    return outline(label, _turned(corners, degrees, corners.mean(axis=0) if pivot is None else pivot))


def ellipse(label: str, centre: ArrayLike, radii: ArrayLike, degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    corners = np.add(centre, np.multiply(radii, np.stack([np.cos(angles), np.sin(angles)], axis=1)))
    return outline(label, _turned(corners, degrees, centre))


def _turned(corners: np.ndarray, degrees: float, pivot: ArrayLike) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.add(np.subtract(corners, pivot) @ [[cos, sin], [-sin, cos]], pivot)


def from_runs(runs: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """Bool (rows, columns) from the lengths of runs, which start with an unmarked one."""
    if rows * columns > _MOST_PIXELS:
        raise ValueError(f"a mask of {rows}x{columns} pixels is too large")
    if sum(runs) != rows * columns or min(runs) < 0:
        raise ValueError(f"a mask's runs do not add up to its {rows * columns:,} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def traced(label: str, marked: np.ndarray, left: float = 0, top: float = 0) -> Shape:
    """The outlines of a painted mask, whose corner lies at `left`, `top` in the image."""
    cv2 = opencv()
    contours = cv2.findContours(np.ascontiguousarray(marked, np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        raise ValueError(f"a mask of the class {label!r} is empty")
    shape = outline(label, *(np.add(contour, (left + 0.5, top + 0.5)) for contour in contours))
    x0, y0, x1, y1 = shape.box_xyxy  # A contour runs through the centres of pixels.
    return shape._replace(box_xyxy=(x0 - 0.5, y0 - 0.5, x1 + 0.5, y1 + 0.5))
