"""Scores findings against the boxes, polygons and masks of the labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linelens.core.threads import available_cores, ordered_map
from linelens.data.dataset import Dataset
from linelens.data.pixels import class_map
from linelens.data.shapes import Box, Shape
from linelens.evaluation.answers import Answers
from linelens.evaluation.scores import FindingScores, Matches
from linelens.frames.opencv import opencv
from linelens.frames.view import View
from linelens.runtime.card import Card
from linelens.runtime.result import Finding

LEAST_IOU = 0.33
"""People draw loose boxes around small defects, so the usual 0.5 would count good findings as misses."""
_VAGUE_SHARE = 0.25
"""A finding that covers more of the image than this points at nothing, unless the defect is half as large."""


class _Marked(NamedTuple):
    shapes: Sequence[Shape] = ()
    touched: Sequence[bool] = ()
    """For each finding, whether it lies on a defect."""


def marked_pixels(dataset: Dataset, row: int, source_hw: tuple[int, int] | None = None) -> np.ndarray | None:
    """Bool (H, W) in source pixels: where the labels put a frame's defects. None if they do not say."""
    places = class_map(dataset, row, View(size_hw=None), source_hw)
    return None if places is None else places != 0


def _class_of(dataset: Dataset, row: int) -> str:
    column = dataset.shape_column
    if column is None or np.isnan(code := dataset.labels[row, column]):
        return ""
    return dataset.targets[column].classes[int(code)]


def _marked(dataset: Dataset, row: int, findings: Sequence[Finding], source_hw: tuple[int, int] | None) -> _Marked:
    pixels = marked_pixels(dataset, row, source_hw)
    if pixels is None:
        return _Marked()
    if not (shapes := dataset.shapes[row]):
        blobs = opencv().connectedComponentsWithStats(pixels.view(np.uint8))[2][1:, :4].tolist()
        shapes = [Shape(_class_of(dataset, row), (x, y, x + width, y + height)) for x, y, width, height in blobs]
    largest = max(_VAGUE_SHARE * pixels.size, 2 * sum(shape.box_area for shape in shapes))
    boxes = (finding.box_xyxy for finding in findings)
    inside = (pixels[max(top, 0) : bottom, max(left, 0) : right] for left, top, right, bottom in boxes)
    return _Marked(shapes, [bool(own.any()) and own.size <= largest for own in inside])


def iou(box: Box, other: Box) -> float:
    """The area that two boxes share, over the area that they cover together."""
    width, height = (max(0, min(box[end], other[end]) - max(box[end - 2], other[end - 2])) for end in (2, 3))
    both = sum((right - left) * (bottom - top) for left, top, right, bottom in (box, other))
    return width * height / (both - width * height) if both else 0.0


def _matched(findings: Sequence[Finding], shapes: Sequence[Shape], *, by_class: bool) -> list[str]:
    """The labels of the shapes that were found. The surest finding chooses first, and each shape is found once."""
    left, labels = list(shapes), []
    for finding in findings:
        overlaps = [iou(finding.box_xyxy, one.box_xyxy) * (not by_class or one.label == finding.label) for one in left]
        if max(overlaps, default=0) >= LEAST_IOU:
            labels.append(left.pop(overlaps.index(max(overlaps))).label)
    return labels


def _matches(marked: int, found: int, matched: int) -> Matches:
    shares = (matched / total if total else None for total in (found, marked, (found + marked) / 2))
    return Matches(marked, found, matched, *shares)


def finding_scores(card: Card, dataset: Dataset, images: Answers) -> FindingScores | None:
    """None without marked defects, or without findings. A bad image whose defects are not marked is left out."""
    if not any(result.findings for result in images.results):
        return None
    stills = dataset.is_still
    # The mask of a video says where its defect is at some time, not in every frame.
    located = np.array([bool(shapes) for shapes in dataset.shapes]) | (dataset.masks.astype(bool) & stills)
    rows = np.flatnonzero((located | (images.is_bad == 0)) & (images.verdicts != "fault")).tolist()

    def load(row: int) -> _Marked:
        # Finding the size of a video's frame would take decoding all the frames before it.
        size = None if stills[row] else card.view.source_hw
        return _marked(dataset, row, images.results[row].findings, size) if located[row] else _Marked()

    marked, found, matched = (Counter[str]() for _ in range(3))
    count, with_defects, boxes, touched = 0, 0, 0, []
    for row, own in zip(rows, ordered_map(load, rows, available_cores()), strict=True):
        result = images.results[row]
        if not own.shapes and images.is_bad[row] != 0:
            continue
        count, with_defects = count + 1, with_defects + int(images.is_bad[row] == 1)
        marked.update(shape.label for shape in own.shapes)
        found.update(finding.label for finding in result.findings)
        matched.update(_matched(result.findings, own.shapes, by_class=True))
        boxes += len(_matched(result.findings, own.shapes, by_class=False))
        if own.shapes and result.verdict == "reject":
            touched.append(own.touched)
    if not marked:
        return None
    names_defects = any(0 < len(target.good) < len(target.classes) for target in card.targets)
    names = sorted((marked.keys() | found.keys()) - {""}) if names_defects else []
    return FindingScores(
        images=count,
        least_iou=LEAST_IOU,
        class_and_box=_matches(marked.total(), found.total(), matched.total()) if names_defects else None,
        box=_matches(marked.total(), found.total(), boxes),
        classes={name: _matches(marked[name], found[name], matched[name]) for name in names},
        rejected=len(touched),
        on_defect=sum(map(any, touched)),
        surest_on_defect=sum(any(own[:1]) for own in touched),
        unmarked=int(((images.is_bad == 1) & (images.verdicts != "fault")).sum()) - with_defects,
    )
