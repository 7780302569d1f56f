"""Gives a stopped part its findings, from the maps of the inference that stopped it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from linelens.core.targets import score_slices
from linelens.frames.opencv import opencv
from linelens.runtime.allowance import is_covered, reconsider
from linelens.runtime.card import Band, Card
from linelens.runtime.regions import Box, Region, one_region, overlap, regions_above, regions_of_peaks
from linelens.runtime.result import ANOMALY, Finding, Result
from linelens.runtime.tracing import traced
from linelens.runtime.verdicts import Judge

SAW_DEFECT = 0.5
"""A place whose probability of a defect is higher than this is a finding."""
WINDOW_CELL = 8
FEW_CELLS = 16
"""A map of no more cells, as for a small video frame, gives one finding, at a fraction of the cost."""
CELLS_KEPT = 1000
"""A result holds on to no more of its maps, while its findings wait to be read."""
GLOW_PIXELS = 32
"""How far around itself a defect raises a map, in the network's pixels."""
ANOMALY_RISE = 0.3
"""A strong anomaly disturbs the cells far around it, so its outline is drawn further up its flanks."""


class _Source(NamedTuple):
    crop: Box
    """The part of the source image that the maps cover, as x, y, width and height."""
    pixels: np.ndarray | None
    """The whole image, if findings are traced on it."""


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
        self,
        result: Result,
        places: Sequence[np.ndarray],
        pixels: np.ndarray,
        input_hw: Sequence[int],
        *,
        on_demand: bool = False,
    ) -> Result:
        """The result with its findings, or the one that the card's `allow` rules make of it.

        They may wait until they are read, if neither the verdict needs them nor they the pixels, which may change.
        """
        card = self._card
        if result.check == "camera":
            return result
        crop = card.view.roi_xywh or (0, 0, pixels.shape[1], pixels.shape[0])
        find = partial(self._found, places, _Source(crop, pixels if card.outline_findings else None), input_hw)
        needed = card.outline_findings or card.allow or result.check == "anomaly"
        if on_demand and not needed and sum(one.size for one in places) <= CELLS_KEPT:
            result.defer_findings(find)
            return result
        result.findings = find(result)
        oddest = max(result.findings, key=lambda finding: finding.label == ANOMALY, default=None)
        if card.allow:
            result = reconsider(result, card, self._judge)
        if result.check == "anomaly" and oddest:
            left, top, right, bottom = oddest.box_xyxy
            result.reason += f" at x {(left + right) // 2}, y {(top + bottom) // 2}"
        return result

    def _found(
        self, places: Sequence[np.ndarray], source: _Source, input_hw: Sequence[int], result: Result
    ) -> list[Finding]:
        maps = dict(zip(self._places, places, strict=True))
        findings: list[Finding] = []
        for target, pass_below, columns, labels in self._targets:
            if result.risks[target.name] >= pass_below or result.outputs[target.name] not in target.good:
                chances = [result.scores[column] for column in columns]
                named = result.outputs[target.name]
                likeliest = labels.index(named) if named in labels else chances.index(max(chances))
                if "heat" in maps:
                    findings += self._from_heat(maps["heat"][columns], labels, likeliest, source)
                elif "windows" in maps:
                    findings += self._from_windows(maps["windows"], labels[likeliest], input_hw, source)
        cells = maps.get("anomaly_map")
        if result.anomaly > 1 and cells is not None and not (findings and self._is_coarse(cells, source)):
            believed = [finding for finding in findings if self._accounts_for(finding, result.anomaly)]
            findings += self._anomalies(cells, believed, source)
        return sorted(findings, key=lambda finding: -finding.score)

    def _is_coarse(self, cells: np.ndarray, source: _Source) -> bool:
        return cells.size <= FEW_CELLS and source.pixels is None and not self._card.allow

    def _from_heat(self, heat: np.ndarray, labels: list[str], likeliest: int, source: _Source) -> list[Finding]:
        """From the heat (D, h, w) of the defect classes. A lone finding takes the image's class, if that shows."""
        is_coarse = self._is_coarse(heat[0], source)
        regions = [one_region(heat, source.crop)] if is_coarse else regions_of_peaks(heat, source.crop)
        findings = []
        for kind, region in regions:
            has_own_class = len(regions) > 1 or heat[likeliest].max() <= 0 < region.peak
            label, score = labels[kind if has_own_class else likeliest], 1 / (1 + math.exp(-max(region.peak, 0)))
            findings += self._findings(label, score, region, source, heat.shape[2])
        return _distinct(findings)

    def _from_windows(self, windows: np.ndarray, label: str, input_hw: Sequence[int], source: _Source) -> list[Finding]:
        windows = windows.reshape(-1, 5)
        cells = np.zeros([-(-side // WINDOW_CELL) for side in input_hw], np.float32)
        for x, y, width, height, chance in windows[windows[:, 4] >= min(SAW_DEFECT, windows[:, 4].max())].tolist():
            left, top, right, bottom = (max(0, round(edge / WINDOW_CELL)) for edge in (x, y, x + width, y + height))
            inside = cells[top:bottom, left:right]
            np.maximum(inside, max(chance, SAW_DEFECT), out=inside)
        regions = regions_above(cells, SAW_DEFECT / 2, source.crop)
        return _distinct(
            [one for region in regions for one in self._findings(label, region.peak, region, source, cells.shape[1])]
        )

    def _accounts_for(self, finding: Finding, anomaly: float) -> bool:
        """A class head names anything odd after the nearest class. It is believed only within what that class shows."""
        strangest = self._card.thresholds.reach.get(finding.label, (math.inf, math.inf))[0]
        return is_covered(finding, self._card) and anomaly <= strangest

    def _anomalies(self, cells: np.ndarray, known: list[Finding], source: _Source) -> list[Finding]:
        """The regions above 1, except those whose every peak lies at one of the `known` findings."""
        findings, crop, level = [], source.crop, min(1.0, 0.95 * float(cells.max()))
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
                findings += self._findings(ANOMALY, peak / (1 + peak), region, source, cells.shape[1])
        return _distinct(findings)

    def _findings(self, label: str, score: float, region: Region, source: _Source, across: int) -> list[Finding]:
        """For a region of a map that is `across` cells wide."""
        unit = self._card.mm_per_pixel or 1.0
        view, marks, width = self._card.view, [region], source.crop[2]
        if source.pixels is not None:
            glow = GLOW_PIXELS * (width / view.size_hw[1] if view.size_hw else 1 / view.scale)
            # Only known classes are counted.
            marks = traced(region, source.pixels, width / across, glow, apart=label != ANOMALY)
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
