"""Turns the cells of a map into regions of the source image, and measures them."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from linelens.frames.opencv import opencv

Box = tuple[int, int, int, int]
Pair = tuple[float, float]
SUBCELLS = 4
"""A map is interpolated this many times finer before it is cut."""
PEAK_DEPTH = 0.3
"""The least share of a peak's height over the map's median that belongs to its region."""


class Region(NamedTuple):
    peak: float
    """The highest value of the map in it."""
    box_xyxy: Box
    area: float
    length: float


def measured(peak: float, points_xy: np.ndarray, area: float, step_xy: Pair, origin_xy: Pair) -> Region:
    """From the outline (n, 2) of a blob of `area` pixels, each of which covers `step_xy` source pixels."""
    hull, (across, down), (left, top) = opencv().convexHull(points_xy), step_xy, origin_xy
    x, y, width, height = opencv().boundingRect(hull)
    corners = hull @ np.array([across, 1j * down])
    left, top = left + x * across, top + y * down
    box = round(left), round(top), round(left + width * across), round(top + height * down)
    return Region(peak, box, area * across * down, float(abs(corners - corners.T).max()) + (across + down) / 2)


def _outlines(inside: np.ndarray) -> Sequence[np.ndarray]:
    return opencv().findContours(inside.view(np.uint8), opencv().RETR_EXTERNAL, opencv().CHAIN_APPROX_SIMPLE)[0]


def blobs(inside: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray, np.ndarray]]:
    """Each connected part of a boolean picture: its window, its pixels in that window, and their places (n, 2)."""
    cv2 = opencv()
    for outline in _outlines(inside):
        x, y, width, height = cv2.boundingRect(outline)
        filled = cv2.drawContours(np.zeros((height, width), np.uint8), [outline], 0, 1, -1, offset=(-x, -y))
        window = slice(y, y + height), slice(x, x + width)
        yield window, filled.view(bool) & inside[window], outline


def _refined(cells: np.ndarray) -> np.ndarray:
    """Interpolated, without lowering a peak."""
    fine, middle = opencv().resize(cells, None, fx=SUBCELLS, fy=SUBCELLS), SUBCELLS // 2
    fine[middle::SUBCELLS, middle::SUBCELLS] = np.maximum(fine[middle::SUBCELLS, middle::SUBCELLS], cells)
    return fine


def _grid(shape_hw: tuple[int, ...], crop_xywh: Box) -> tuple[Pair, Pair]:
    """The step and the origin, in source pixels, of a picture that is spread evenly over the crop."""
    return (crop_xywh[2] / shape_hw[1], crop_xywh[3] / shape_hw[0]), crop_xywh[:2]


def regions_of_peaks(heat: np.ndarray, crop_xywh: Box) -> list[tuple[int, Region]]:
    """From the maps (D, h, w) of several classes: the highest peak and all others above zero, each with its class.

    From the highest down, each spreads over what is left of its own class's map, so neighbours of two classes stay
    apart. It spreads down to zero, and a weak one further, or only its tip would be measured.
    """
    cv2, strongest = opencv(), heat.max(0)
    middle, ground = SUBCELLS // 2, float(np.partition(strongest, strongest.size // 2, None)[strongest.size // 2])
    beside = cv2.dilate(strongest, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    rows, columns = np.nonzero(strongest >= np.maximum(beside, min(0, strongest.max())))
    refined = cache(lambda kind: _refined(heat[kind]))
    taken, found = np.zeros([SUBCELLS * side + 2 for side in strongest.shape], np.uint8), []
    peaks = zip(strongest[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
    for peak, row, column in sorted(peaks, reverse=True):
        seed = SUBCELLS * column + middle, SUBCELLS * row + middle
        if taken[seed[1] + 1, seed[0] + 1]:
            continue
        fine, before = refined(kind := int(heat[:, row, column].argmax())), taken.copy()
        flags = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
        area = cv2.floodFill(fine, taken, seed, 0, max(peak, PEAK_DEPTH * (peak - ground)), math.inf, flags)[0]
        (outline,) = _outlines((taken != before)[1:-1, 1:-1])
        found.append((kind, measured(peak, outline, area, *_grid(fine.shape, crop_xywh))))
    return found


def one_region(heat: np.ndarray, crop_xywh: Box) -> tuple[int, Region]:
    """The class of the highest peak, and the whole cells at it or above zero. For maps too coarse to tell more."""
    values, (_, height, width) = heat.ravel().tolist(), heat.shape
    peak = max(values)
    cells = {divmod(place % (height * width), width) for place, value in enumerate(values) if value >= min(peak, 0)}
    (rows, columns), ((across, down), (x, y)) = zip(*cells, strict=True), _grid((height, width), crop_xywh)
    left, top = round(x + min(columns) * across), round(y + min(rows) * down)
    right, bottom = round(x + (max(columns) + 1) * across), round(y + (max(rows) + 1) * down)
    region = Region(
        peak, (left, top, right, bottom), len(cells) * across * down, math.hypot(right - left, bottom - top)
    )
    return values.index(peak) // (height * width), region


def regions_above(cells: np.ndarray, level: float, crop_xywh: Box, rise: float = 0.0) -> list[Region]:
    """Where a map (h, w), spread evenly over the crop, is above `level`.

    Where a region's peak is over twice `level`, its own level is raised by the share `rise` of the excess.
    """
    fine = _refined(cells)
    inside = fine > level
    for window, own, _ in list(blobs(inside)) if rise else ():
        heights = fine[window][own]
        inside[window][own] = heights >= level + rise * (heights.max() - 2 * level)
    return [
        measured(float(fine[window][own].max()), outline, int(np.count_nonzero(own)), *_grid(fine.shape, crop_xywh))
        for window, own, outline in blobs(inside)
    ]


def overlap(box: Box, other: Box) -> float:
    """The share of `box` that lies in `other`."""
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    return max(0, width) * max(0, height) / max(1, (box[2] - box[0]) * (box[3] - box[1]))
