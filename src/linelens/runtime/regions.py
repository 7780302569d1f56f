"""Turns the cells of a map into regions of the source image, and measures them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linelens.frames.colour import standard, to_grey
from linelens.frames.opencv import opencv

Box = tuple[int, int, int, int]
Pair = tuple[float, float]
SUBCELLS = 4
"""A map is interpolated this many times finer before it is cut."""
LEAST_CONTRAST = 5.0
"""A mark can be traced if it stands this many deviations above the grain around it."""
TRACED_SIDE, GROUND_SIDE = 512, 63


class Region(NamedTuple):
    peak: float
    """The highest value of the map in it."""
    box_xyxy: Box
    area: float
    length: float


def _measured(peak: float, points_xy: np.ndarray, area: float, step_xy: Pair, origin_xy: Pair) -> Region:
    """From the outline (n, 2) of a blob of `area` pixels, each of which covers `step_xy` source pixels."""
    hull, (across, down), (left, top) = opencv().convexHull(points_xy), step_xy, origin_xy
    x, y, width, height = opencv().boundingRect(hull)
    corners = hull @ np.array([across, 1j * down])
    left, top = left + x * across, top + y * down
    box = round(left), round(top), round(left + width * across), round(top + height * down)
    return Region(peak, box, float(area * across * down), float(abs(corners - corners.T).max()) + (across + down) / 2)


def _blobs(inside: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray, np.ndarray]]:
    """Each connected part of a boolean picture: its window, its pixels in that window, and their places (n, 2)."""
    cv2 = opencv()
    for outline in cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        filled = cv2.drawContours(np.zeros((height, width), np.uint8), [outline], 0, 1, -1, offset=(-x, -y))
        window = slice(y, y + height), slice(x, x + width)
        yield window, filled.view(bool) & inside[window], outline


def regions_above(cells: np.ndarray, level: float, crop_xywh: Box, rise: float = 0.0) -> list[Region]:
    """Where a map (h, w), spread evenly over the crop, is above `level`.

    Where a region's peak is over twice `level`, its own level is raised by the share `rise` of the excess.
    """
    cv2 = opencv()
    fine = cv2.resize(cells, None, fx=SUBCELLS, fy=SUBCELLS, interpolation=cv2.INTER_LINEAR)
    middle = SUBCELLS // 2
    fine[middle::SUBCELLS, middle::SUBCELLS] = np.maximum(fine[middle::SUBCELLS, middle::SUBCELLS], cells)
    step, origin = (crop_xywh[2] / fine.shape[1], crop_xywh[3] / fine.shape[0]), crop_xywh[:2]
    inside = fine > level
    for window, own, _ in list(_blobs(inside)) if rise else ():
        heights = fine[window][own]
        inside[window][own] = heights >= level + rise * (heights.max() - 2 * level)
    return [
        _measured(float(fine[window][own].max()), outline, np.count_nonzero(own), step, origin)
        for window, own, outline in _blobs(inside)
    ]


def _ground(grey: np.ndarray, side: int) -> np.ndarray:
    """About the median of each square of `side` pixels. OpenCV is a hundred times faster on 5x5 blocks of them."""
    cv2, (height, width) = opencv(), grey.shape
    samples = cv2.resize(grey, [2 * max(1, round(5 * length / side)) for length in (width, height)])
    return cv2.resize(cv2.medianBlur(cv2.resize(samples, None, fx=0.5, fy=0.5), 5), (width, height))


def traced(region: Region, pixels: np.ndarray, cell: float, glow: float, *, apart: bool = True) -> list[Region]:
    """The marks that stand out from their ground within a region; the region itself if none does so clearly.

    A map's cells, `cell` source pixels wide, are too coarse to measure a scratch or to count pits that lie close.
    A mark raises the map up to `glow` source pixels around it. Unless they are wanted `apart`, marks make one region.
    """
    cv2, (left, top, right, bottom) = opencv(), region.box_xyxy
    reach = round(2 * cell)
    x, y = max(0, left - reach), max(0, top - reach)
    grey = to_grey(standard(pixels[y : bottom + reach, x : right + reach]))
    if max(grey.shape) > 2 * TRACED_SIDE:
        return [region]
    if grey.dtype != np.uint8:
        grey = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    grey = np.ascontiguousarray(grey)
    ground, near = _ground(grey, min(2 * reach + 1, GROUND_SIDE)), round(cell / 2)
    core = slice(max(0, top - y - near), bottom - y + near), slice(max(0, left - x - near), right - x + near)
    # Where the ground itself changes, the mark may be only the edge of a wider defect.
    lowest, highest = cv2.minMaxLoc(ground[core])[:2]
    if cv2.norm(grey[core], ground[core], cv2.NORM_INF) < 2 * (highest - lowest):
        return [region]
    relief = cv2.GaussianBlur(cv2.subtract(grey, ground, dtype=cv2.CV_32F), (3, 3), 0.7)
    darkest, brightest = cv2.minMaxLoc(relief[core])[:2]
    relief, contrast = (-relief, -darkest) if -darkest > brightest else (relief, brightest)
    in_core = np.zeros(grey.shape, bool)
    in_core[core] = True
    # The product's own edges and highlights count as grain, so a mark is traced only on a quiet ground.
    around = relief[::2, ::2] if grey[core].size > 0.8 * grey.size else relief[::2, ::2][~in_core[::2, ::2]]
    rank = int(0.95 * around.size)
    grain = float(np.partition(np.abs(around), rank, axis=None)[rank]) / 2 + 0.3
    if contrast < max(LEAST_CONTRAST * grain, 2 * (highest - lowest)):
        return [region]
    marks = [
        (outline, np.count_nonzero(own))
        for window, own, outline in _blobs(relief > max(0.4 * contrast, 2.5 * grain))
        if (relief[window][own & in_core[window]] > 0.7 * contrast).any()
    ]
    if not marks:
        return [region]

    def measured(outline: np.ndarray, area: int) -> Region:
        return _measured(region.peak, outline, area, (1.0, 1.0), (x, y))

    together = measured(np.concatenate([outline for outline, _ in marks]), sum(area for _, area in marks))
    # Marks that leave much of the region unexplained are only the glints of a larger defect.
    (x0, y0, x1, y1), around_px = together.box_xyxy, max(reach, round(glow))
    if overlap(region.box_xyxy, (x0 - around_px, y0 - around_px, x1 + around_px, y1 + around_px)) < 0.75:
        return [region]
    return [measured(*mark) for mark in marks] if apart else [together]


def overlap(box: Box, other: Box) -> float:
    """The share of `box` that lies in `other`."""
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    return max(0, width) * max(0, height) / max(1, (box[2] - box[0]) * (box[3] - box[1]))
