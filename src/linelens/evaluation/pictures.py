"""Fits pictures of any shape to the report's page, so that a line-scan strip is not drawn a few pixels high."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from linelens.evaluation.pages import data_url
from linelens.frames.encoding import encode
from linelens.frames.resize import at_most

_LONG = 4  # the ratio of sides above which a picture is a strip
_LINE_ASPECT, _MAX_LINES = 25, 8  # a line across the page is then at least 40 pixels high
_SIDE_PX, _LINE_PX, _GAP_PX = 640, 1600, 4
_SQUARE_REM = 10


@dataclass(frozen=True)
class Picture:
    url: str
    aspect: float
    """Width over height; of one line, if it was cut into several."""
    note: str = ""
    """How it was rearranged, for the caption."""


@dataclass(frozen=True)
class Layout:
    card_rem: float
    stacked: bool
    """Whether a heat map goes under its picture, and not beside it."""


def fitted(pixels: np.ndarray) -> Picture:
    """An RGB uint8 (H, W, 3) picture as a small JPEG. A strip lies on its side, and a very long one wraps like text."""
    notes = []
    if pixels.shape[0] > _LONG * pixels.shape[1]:
        pixels = np.ascontiguousarray(np.rot90(pixels))
        notes.append("turned: its top is on the left")
    aspect = pixels.shape[1] / pixels.shape[0]
    lines = min(math.ceil(aspect / _LINE_ASPECT), _MAX_LINES)
    pixels = at_most(pixels, lines * _LINE_PX if aspect > _LONG else _SIDE_PX)
    if lines > 1:
        pixels = _wrapped(pixels, lines)
        notes.append(f"cut into {lines} lines")
    return Picture(data_url(encode(pixels, ".jpg", jpeg_quality=88), "image/jpeg"), aspect / lines, "; ".join(notes))


def _wrapped(pixels: np.ndarray, lines: int) -> np.ndarray:
    padded = np.pad(pixels, ((0, _GAP_PX), (0, -pixels.shape[1] % lines), (0, 0)), constant_values=255)
    return np.vstack(np.hsplit(padded, lines))[:-_GAP_PX]


def layout(pictures: Iterable[Picture], *, with_heat: bool) -> Layout:
    """Cards that give the widest picture at least the area that a square one gets."""
    aspect = max([1.0, *(picture.aspect for picture in pictures)])
    stacked = with_heat and aspect > _LONG
    across = 2 if with_heat and not stacked else 1
    return Layout(round(across * _SQUARE_REM * math.sqrt(aspect), 1), stacked)
