"""Puts heat maps on one scale, on which a good part does not glow.

Maps are (n, K, cells), for n training images with labels (n, T).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from linelens.core.targets import Target, score_slices
from linelens.networks.base import good_and_bad


def against_good(targets: Sequence[Target]) -> Tensor:
    """The matrix (K, K) that makes a class's evidence relative to the good classes, or to the mean of all."""
    mix = torch.eye(sum(target.width for target in targets))
    for target, span in zip(targets, score_slices(targets), strict=True):
        if target.is_class:
            reference = torch.tensor([name in (target.good or target.classes) for name in target.classes])
            mix[span, span] -= reference / reference.sum()
    return mix


def heat_offsets(maps: Tensor, labels: Tensor, targets: Sequence[Target]) -> Tensor:
    """(K,): what puts the usual peak of a good part at zero. Other maps are centred."""
    good, offsets = good_and_bad(labels, targets)[0], -maps.mean((0, 2))
    for target, span, column in zip(targets, score_slices(targets), labels.T, strict=True):
        if target.good and good.any():
            own = maps[:, span]
            level = own[good].amax(2).quantile(0.9, dim=0)
            for label, name in enumerate(target.classes):
                # Evidence that is spread thinly can be lower than the good parts' peaks, and must still show.
                if (shown := own[column == label, label]).numel() and name not in target.good:
                    level[label] = level[label].minimum(shown.amax(1).quantile(0.25).lerp(own[good, label].mean(), 0.5))
            offsets[span] = -level
    return offsets


def full_heat(maps: Tensor, labels: Tensor, targets: Sequence[Target]) -> dict[str, float]:
    """By target, the heat to draw at full colour: the peak of a clear case."""
    bad, scales = good_and_bad(labels, targets)[1], {}
    for target, span in zip(targets, score_slices(targets), strict=True):
        own = maps[:, span]
        if target.good and bad.any() and len(target.good) < target.width:
            own = own[bad][:, torch.tensor([name not in target.good for name in target.classes])]
        peaks = (own if target.is_class else own.abs()).amax((1, 2))
        scales[target.name] = float(peaks.quantile(0.75).clamp(min=0.1 * peaks.abs().max() + 1e-6))
    return scales
