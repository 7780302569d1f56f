"""A box or polygon that someone drew around a defect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linelens.frames.opencv import opencv

Point = tuple[float, float]
Box = tuple[float, float, float, float]
_SUBPIXEL_BITS, _FARTHEST = 4, 1 << 20


class Shape(NamedTuple):
    """Coordinates are source pixels from the image's top left corner: the first pixel spans 0 to 1."""

    label: str
    """The class, spelled as in the dataset's target."""
    box_xyxy: Box
    polygons: tuple[tuple[Point, ...], ...] = ()
    """The outlines of its pieces as (x, y) corners. One within another is a hole. Empty for a plain box."""

    @property
    def box_area(self) -> float:
        left, top, right, bottom = self.box_xyxy
        return (right - left) * (bottom - top)


def draw_shapes(shapes: Sequence[Shape], size_hw: tuple[int, int]) -> np.ndarray:
    """Bool (H, W): the pixels that the shapes cover. Each covers at least one, if it is in the image."""
    cv2 = opencv()
    marked = np.zeros(size_hw, np.uint8)
    for shape in shapes:
        if shape.polygons:
            pieces = [np.clip(polygon, -_FARTHEST, _FARTHEST) - 0.5 for polygon in shape.polygons]
            corners = [(piece * (1 << _SUBPIXEL_BITS)).round().astype(np.int32) for piece in pieces]
            cv2.fillPoly(marked, corners, 1, shift=_SUBPIXEL_BITS)
        else:
            left, top, right, bottom = (max(round(edge), 0) for edge in shape.box_xyxy)
            marked[top : max(bottom, top + 1), left : max(right, left + 1)] = 1
    return marked.view(bool)
