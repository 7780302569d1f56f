"""From the cells of a map to a verdict on the image, and the loss of heads that judge cells."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from linelens.core.targets import Target

WORST_CELLS = 4
UNKNOWN = -1
"""In a map of places, 0 is no defect and k + 1 is class k."""


def worst(maps: Tensor) -> Tensor:
    """The mean of the highest cells of maps (..., h, w). One cell alone is too often noise."""
    cells = maps.flatten(-2)
    if not isinstance(cells.shape[-1], int) or cells.shape[-1] < WORST_CELLS:  # an image of any size may be tiny
        cells = torch.cat([cells, *[cells.amin(-1, keepdim=True)] * (WORST_CELLS - 1)], -1)
    return cells.topk(WORST_CELLS).values.mean(-1)


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return nn.functional.interpolate(maps, like.shape[-2:], mode="bilinear")


def located_column(targets: Sequence[Target]) -> int | None:
    """The first target that has both normal classes and others, whose evidence has a place in the image."""
    return next((column for column, target in enumerate(targets) if 0 < len(target.good) < target.width), None)


def defect_classes(target: Target) -> Tensor:
    """(classes, 1, 1): 1 for a defect and 0 for a good class. Cell heads give log-odds against the good classes."""
    return torch.tensor([float(name not in target.good) for name in target.classes])[:, None, None]


def cell_loss(heat: Tensor, labels: Tensor, places: Tensor, defects: Tensor, hints: Tensor | None = None) -> Tensor:
    """For heat (B, classes, h, w), image labels (B,) that may be NaN, and a map of places (B, h, w).

    `hints` (B, h, w) help to pick the cells that must show an image's own class. They add nothing to its score.
    """
    known, classes = ~labels.isnan(), labels.nan_to_num().long()
    scores = worst(heat)
    if hints is not None:
        own = heat[torch.arange(len(heat)), classes].flatten(1)
        picked = (own + hints.flatten(1)).topk(min(WORST_CELLS, own.shape[1])).indices
        scores = scores.scatter(1, classes[:, None], own.gather(1, picked).mean(1, keepdim=True))
    by_image = nn.functional.cross_entropy(scores, classes, reduction="none")
    chances = heat.log_softmax(1)
    marked, clear = places > 0, places == 0
    misses = -(chances.gather(1, (places.long() - 1).clamp(min=0)[:, None])[:, 0] * marked).sum((1, 2))
    counts = marked.sum((1, 2))
    alarms = -(chances - 1e4 * defects).logsumexp(1) * clear
    # The worst false alarms count apart, or the many easy cells would hide them. A defect's rim is not one of them.
    beside = nn.functional.max_pool2d(marked[:, None].float(), 3, 1, 1)[:, 0]
    return (
        (by_image * known).mean()
        + (misses / counts.clamp(min=1)).mean()
        + 2 * alarms.mean()
        + worst(alarms * (1 - beside))[counts > 0].sum() / len(heat)
    )
