"""Puts a graph's maps on one scale, on which a part that passes never glows as much as one that is stopped."""

from collections.abc import Mapping

import numpy as np

from linelens.core.targets import Target, score_slices
from linelens.frames.opencv import opencv
from linelens.runtime.card import Band, Card
from linelens.runtime.result import ANOMALY, Result

FAINT, CLEAR = 0.25, 0.7
"""Shares of full colour: the most that a map may show if its check let the part pass, and the least if it did not."""
_FULL_LOGIT = 4.0
_FULL_ANOMALY = 1.5


def full_colour(card: Card, name: str) -> float:
    """The value of that map which is drawn at full colour."""
    return card.thresholds.heat.get(name) or _FULL_LOGIT


def heat_maps(card: Card, result: Result, details: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A map (h, w) for each target. That of a target with good classes shows every kind of defect, and anomalies.

    Without such a target, anomalies get a map of their own.
    """
    maps = {}
    for target, span in zip(card.targets, score_slices(card.targets), strict=True):
        if "heat" in details and len(target.good) < target.width:
            maps[target.name] = _target_map(card, target, result, details["heat"][span].astype(np.float32))
    if "anomaly_map" in details:
        cells = details["anomaly_map"].astype(np.float32)
        above = (cells - 1) / (max(_FULL_ANOMALY, float(cells.max())) - 1)  # a strong one must not flood the picture
        shares = _by_verdict(above, stopped=result.anomaly > 1 and result.verdict != "pass")
        for name in [target.name for target in card.targets if target.good] or [ANOMALY]:
            maps[name] = _stronger(shares * full_colour(card, name), maps.get(name))
    return maps


def _target_map(card: Card, target: Target, result: Result, columns: np.ndarray) -> np.ndarray:
    if not target.is_class:
        return columns[0] if card.signed_heat else columns[0].clip(min=0)
    if not target.good:
        return columns[target.classes.index(str(result.outputs[target.name]))].clip(min=0)
    strongest = columns[~np.isin(target.classes, target.good)].max(axis=0)
    if not card.signed_heat:
        return strongest.clip(min=0)
    risky = result.risks[target.name] >= card.thresholds.bands.get(target.name, Band()).pass_below
    stopped = result.verdict != "pass" and (risky or result.outputs[target.name] not in target.good)
    full = full_colour(card, target.name)
    return _by_verdict(strongest / full, stopped=stopped) * full


def _by_verdict(shares: np.ndarray, *, stopped: bool) -> np.ndarray:
    """The verdict pools many cells, so a map alone can glow on a part that passed, or be blank on one that did not."""
    peak = float(shares.max())
    if stopped and peak <= 0:
        shares = shares - (peak + float(np.median(shares))) / 2
        peak = float(shares.max())
    if peak <= 0:
        return np.zeros_like(shares)
    return shares.clip(min=0) * np.float32((max(peak, CLEAR) if stopped else min(peak, FAINT)) / peak)


def _stronger(cells: np.ndarray, other: np.ndarray | None) -> np.ndarray:
    if other is None:
        return cells
    coarse, fine = sorted((cells, other), key=np.size)
    return np.maximum(fine, opencv().resize(coarse, fine.shape[::-1]))
