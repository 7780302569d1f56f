"""A box or polygon that someone drew around a defect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linelens.frames.opencv import opencv

Point = tuple[float, float]
Box = tuple[float, float, float, float]
_SUBPIXEL_BITS = 4


class Shape(NamedTuple):
    """Coordinates are source pixels from the image's top left corner: the first pixel spans 0 to 1."""

    label: str
    """The class, spelled as in the dataset's target."""
    box_xyxy: Box
    polygons: tuple[tuple[Point, ...], ...] = ()
    """The outlines of its pieces as (x, y) corners. Empty for a plain box."""

    @property
    def box_area(self) -> float:
        left, top, right, bottom = self.box_xyxy
        return (right - left) * (bottom - top)


def draw_shapes(shapes: Sequence[Shape], size_hw: tuple[int, int]) -> np.ndarray:
    """Bool (H, W): the pixels that the shapes cover. Each covers at least one, if it is in the image."""
    cv2 = opencv()
    marked = np.zeros(size_hw, np.uint8)
    for shape in shapes:
        for polygon in shape.polygons:
            corners = ((np.array(polygon) - 0.5) * (1 << _SUBPIXEL_BITS)).round().astype(np.int32)
            cv2.fillPoly(marked, [corners], 1, shift=_SUBPIXEL_BITS)
        if not shape.polygons:
            left, top, right, bottom = (max(round(edge), 0) for edge in shape.box_xyxy)
            marked[top : max(bottom, top + 1), left : max(right, left + 1)] = 1
    return marked.view(bool)
