"""Traces the marks in a region on the source image's own pixels, to measure and count them."""

import numpy as np

from linelens.frames.colour import standard, to_grey
from linelens.frames.opencv import opencv
from linelens.runtime.regions import Region, blobs, measured, overlap

LEAST_CONTRAST = 5.0
"""A mark can be traced if it stands this many deviations above the grain around it."""
FAINTEST = 3.5
"""A mark is followed down to this many deviations."""
TRACED_SIDE, GROUND_SIDE, RIM = 512, 63, 2


def _ground(grey: np.ndarray, side: int) -> np.ndarray:
    """About the median of each square of `side` pixels. OpenCV is a hundred times faster on 5x5 blocks of them."""
    cv2, (height, width) = opencv(), grey.shape
    samples = cv2.resize(grey, [2 * max(1, round(5 * length / side)) for length in (width, height)])
    return cv2.resize(cv2.medianBlur(cv2.resize(samples, None, fx=0.5, fy=0.5), 5), (width, height))


def _trimmed(relief: np.ndarray, outline: np.ndarray, window: tuple[slice, slice]) -> tuple[np.ndarray, int]:
    """The outline and area of a blob without its blurred rim. One whose faint part is more than a rim stays whole."""
    (_, own, edge), *others = blobs(relief > 0.4 * relief.max())
    if others or np.subtract(relief.shape, own.shape).max() > 2 * RIM:
        return outline, int(np.count_nonzero(relief))
    return edge + np.array([window[1].start, window[0].start], np.int32), int(np.count_nonzero(own))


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
        _trimmed(relief[window] * own, outline, window)
        for window, own, outline in blobs(relief > max(min(0.4 * contrast, FAINTEST * grain), 2.5 * grain))
        if (relief[window][own & in_core[window]] > min(0.7 * contrast, LEAST_CONTRAST * grain)).any()
    ]
    if not marks:
        return [region]

    def mark(outline: np.ndarray, area: int) -> Region:
        return measured(region.peak, outline, area, (1.0, 1.0), (x, y))

    together = mark(np.concatenate([outline for outline, _ in marks]), sum(area for _, area in marks))
    # Marks that leave much of the region unexplained are only the glints of a larger defect.
    (x0, y0, x1, y1), around_px = together.box_xyxy, max(reach, round(glow))
    if overlap(region.box_xyxy, (x0 - around_px, y0 - around_px, x1 + around_px, y1 + around_px)) < 0.75:
        return [region]
    return [mark(*one) for one in marks] if apart else [together]
