"""Gives a stopped part its findings, from the maps of the inference that stopped it."""

import math
from collections.abc import Sequence

import numpy as np

from linelens.core.targets import score_slices
from linelens.frames.opencv import opencv
from linelens.runtime.allowance import is_covered, reconsider
from linelens.runtime.card import Band, Card
from linelens.runtime.regions import Box, Region, overlap, regions_above, regions_of_peaks
from linelens.runtime.result import ANOMALY, Finding, Result
from linelens.runtime.tracing import traced
from linelens.runtime.verdicts import Judge

SAW_DEFECT = 0.5
"""A place whose probability of a defect is higher than this is a finding."""
WINDOW_CELL = 8
GLOW_PIXELS = 32
"""How far around itself a defect raises a map, in the network's pixels."""
ANOMALY_RISE = 0.3
"""A strong anomaly disturbs the cells far around it, so its outline is drawn further up its flanks."""


class Finder:
    """Reads the outputs that `places` names. Heat above zero is a defect, and so is an anomaly above 1."""

    def __init__(self, card: Card, places: Sequence[str], judge: Judge) -> None:
        self._card, self._places, self._judge = card, places, judge
        self._targets = [
            (
                target,
                card.thresholds.bands.get(target.name, Band()).pass_below,
                [span.start + place for place, label in enumerate(target.classes) if label not in target.good],
                [label for label in target.classes if label not in target.good],
            )
            for target, span in zip(card.targets, score_slices(card.targets), strict=True)
            if target.good and len(target.good) < len(target.classes)
        ]

    def __call__(
        self, result: Result, places: Sequence[np.ndarray], pixels: np.ndarray, input_hw: Sequence[int]
    ) -> Result:
        """The result with its findings, or the one that the card's `allow` rules make of it."""
        if result.check == "camera":
            return result
        maps = dict(zip(self._places, places, strict=True))
        crop = self._card.view.roi_xywh or (0, 0, pixels.shape[1], pixels.shape[0])
        known: list[Finding] = []
        for target, pass_below, columns, labels in self._targets:
            if result.risks[target.name] >= pass_below or result.outputs[target.name] not in target.good:
                chances = [result.scores[column] for column in columns]
                named = result.outputs[target.name]
                likeliest = labels.index(named) if named in labels else chances.index(max(chances))
                if "heat" in maps:
                    known += self._from_heat(maps["heat"][columns], labels, likeliest, crop, pixels)
                elif "windows" in maps:
                    known += self._from_windows(maps["windows"], labels[likeliest], crop, input_hw, pixels)
        unknown: list[Finding] = []
        if result.anomaly > 1 and "anomaly_map" in maps:
            believed = [finding for finding in known if self._accounts_for(finding, result.anomaly)]
            unknown = self._anomalies(maps["anomaly_map"], believed, crop, pixels)
        result.findings = sorted(known + unknown, key=lambda finding: -finding.score)
        if self._card.allow:
            result = reconsider(result, self._card, self._judge)
        if result.check == "anomaly" and unknown:
            left, top, right, bottom = max(unknown, key=lambda finding: finding.score).box_xyxy
            result.reason += f" at x {(left + right) // 2}, y {(top + bottom) // 2}"
        return result

    def _from_heat(
        self, heat: np.ndarray, labels: list[str], likeliest: int, crop: Box, pixels: np.ndarray
    ) -> list[Finding]:
        """From the heat (D, h, w) of the defect classes. A lone finding takes the image's class, if that shows."""
        regions, findings = regions_of_peaks(heat, crop), []
        for kind, region in regions:
            has_own_class = len(regions) > 1 or heat[likeliest].max() <= 0 < region.peak
            label, score = labels[kind if has_own_class else likeliest], 1 / (1 + math.exp(-max(region.peak, 0)))
            findings += self._findings(label, score, region, pixels, crop[2] / heat.shape[2])
        return _distinct(findings)

    def _from_windows(
        self, windows: np.ndarray, label: str, crop: Box, input_hw: Sequence[int], pixels: np.ndarray
    ) -> list[Finding]:
        windows = windows.reshape(-1, 5)
        cells = np.zeros([-(-side // WINDOW_CELL) for side in input_hw], np.float32)
        for x, y, width, height, chance in windows[windows[:, 4] >= min(SAW_DEFECT, windows[:, 4].max())].tolist():
            left, top, right, bottom = (max(0, round(edge / WINDOW_CELL)) for edge in (x, y, x + width, y + height))
            inside = cells[top:bottom, left:right]
            np.maximum(inside, max(chance, SAW_DEFECT), out=inside)
        cell = crop[2] / cells.shape[1]
        regions = regions_above(cells, SAW_DEFECT / 2, crop)
        return _distinct(
            [one for region in regions for one in self._findings(label, region.peak, region, pixels, cell)]
        )

    def _accounts_for(self, finding: Finding, anomaly: float) -> bool:
        """A class head names anything odd after the nearest class. It is believed only within what that class shows."""
        strangest = self._card.thresholds.reach.get(finding.label, (math.inf, math.inf))[0]
        return is_covered(finding, self._card) and anomaly <= strangest

    def _anomalies(self, cells: np.ndarray, known: list[Finding], crop: Box, pixels: np.ndarray) -> list[Finding]:
        """The regions above 1, except those whose every peak lies at one of the `known` findings."""
        findings, cell, level = [], crop[2] / cells.shape[1], min(1.0, 0.95 * float(cells.max()))
        peaks = (cells > level) & (cells >= opencv().dilate(cells, None))
        for finding in known:
            x0, y0, x1, y1 = _cells_of(finding.box_xyxy, crop, cells.shape)
            peaks[max(0, y0 - 1) : y1 + 1, max(0, x0 - 1) : x1 + 1] = False
        if not peaks.any():
            return []
        # Beside a known defect nothing is cut away, or a weaker unknown one could go with the flanks.
        for region in regions_above(cells, level, crop, 0 if known else ANOMALY_RISE):
            left, top, right, bottom = _cells_of(region.box_xyxy, crop, cells.shape)
            if peaks[top:bottom, left:right].any():
                peak = max(region.peak, 1)
                findings += self._findings(ANOMALY, peak / (1 + peak), region, pixels, cell)
        return _distinct(findings)

    def _findings(self, label: str, score: float, region: Region, pixels: np.ndarray, cell: float) -> list[Finding]:
        unit = self._card.mm_per_pixel or 1.0
        view, marks = self._card.view, [region]
        if self._card.outline_findings:
            source_width = view.roi_xywh[2] if view.roi_xywh else pixels.shape[1]
            glow = GLOW_PIXELS * (source_width / view.size_hw[1] if view.size_hw else 1 / view.scale)
            marks = traced(region, pixels, cell, glow, apart=label != ANOMALY)  # only known classes are counted
        return [
            Finding(label, round(score, 4), one.box_xyxy, _short(one.area * unit * unit), _short(one.length * unit))
            for one in marks
        ]


def _short(size: float) -> float:
    return float(f"{size:.4g}")


def _cells_of(box: Box, crop: Box, shape_hw: Sequence[int]) -> Box:
    across, down = shape_hw[1] / crop[2], shape_hw[0] / crop[3]
    left, top = max(0, int((box[0] - crop[0]) * across)), max(0, int((box[1] - crop[1]) * down))
    right, bottom = math.ceil((box[2] - crop[0]) * across), math.ceil((box[3] - crop[1]) * down)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _distinct(findings: list[Finding]) -> list[Finding]:
    """Neighbouring regions may trace the same mark. The longest tracing stands."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: -finding.length):
        if not any(overlap(finding.box_xyxy, other.box_xyxy) > 0.9 and _alike(finding, other) for other in kept):
            kept.append(finding)
    return kept


def _alike(finding: Finding, other: Finding) -> bool:
    """A pit may lie inside the box of a slanting scratch."""
    return finding.label == other.label and finding.length > other.length / 4
