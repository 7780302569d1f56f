"""What every network family takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from linelens.core.targets import Target, score_slices
from linelens.networks.options import NetworkOptions
from linelens.networks.uncut import Uncut


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a network."""

    targets: tuple[Target, ...]
    channels: int
    size_hw: tuple[int, int]
    options: NetworkOptions
    any_size: bool = False
    """Whether `size_hw` is only typical."""

    @property
    def outputs(self) -> int:
        return sum(target.width for target in self.targets)


class Answer(NamedTuple):
    outputs: Tensor
    """(B, K): class logits and standardised values, target after target."""
    features: Tensor
    """(B, F): what the camera check compares with the training images."""
    heat: Tensor | None = None
    """(B, K, h, w): evidence for each output."""
    windows: Tensor | None = None
    """(B, agents, steps, 5): x, y, width, height and the agent's own probability of a defect."""
    unvisited: Tensor | None = None
    """(B, 1): suspicious places that no scout could visit."""
    anomaly: Tensor | None = None
    """(B, 1), 0 or more: how unlike the good parts the worst place is. Calibration gives it its scale."""
    anomaly_map: Tensor | None = None
    """(B, h, w), on the same scale."""
    opinions: Tensor | None = None
    """(B, M, K): the outputs of the M heads of which `outputs` is a weighted sum."""


class Batch(NamedTuple):
    images: Tensor
    """(B, H, W, C), any dtype, on a scale of 0 to 255."""
    labels: Tensor
    """(B, T) float32: a class index or a standardised value; NaN where not known."""
    overviews: Tensor | None = None
    """(B, h, w, C): reduced images, for families with an `overview_factor`."""
    masks: Tensor | None = None
    """(B, h, w, 1), 0 to 1: where the defects are. All zero on a bad part means not known."""
    uncut: Uncut | None = None
    """In training with overviews, this stands for the images, and `images` is empty."""
    flawed: Tensor | None = None
    """(n, h, w, C): more images, or overviews, of good parts. Synthetic flaws are drawn on them."""
    flaw_masks: Tensor | None = None
    """(n, h / 2, w / 2, 1), 0 or 1."""


class Objective(Protocol):
    def __call__(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The loss of each row: (B, K) and (B, T) to (B,)."""


class Network(nn.Module):
    """A family overrides `forward`, and `loss` if it learns from more than its outputs."""

    overview_factor = 0
    """If not 0, `forward` also takes the images reduced by this factor, and accepts any size."""
    weights_licence = ""
    learns_flaws = False
    """Whether its batches must hold `flawed` images."""
    cost = 1.0
    """Of an image, against a network that reads all of it."""
    recordable = True
    """Whether a training step can be a CUDA graph: the same operations each time, with no copy to or from the CPU."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.targets = blueprint.targets
        self.full_heat: dict[str, float] = {}
        """By target, the heat that is drawn at full colour."""

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        raise NotImplementedError

    def loss(self, batch: Batch, objective: Objective) -> Tensor:
        return objective(self(batch.images, batch.overviews).outputs, batch.labels).mean()

    def look_at(self, masks: Tensor) -> None:
        """Before training, hear where defects tend to be: the mean mask (h, w)."""

    def settle(self, batches: Sequence[Batch]) -> None:
        """After training, see a sample of the training images, to set what gradients do not."""


def planes(images: Tensor) -> Tensor:
    """(B, H, W, C) to float32 (B, C, H, W)."""
    if images.shape[3] == 1 and torch.compiler.is_exporting():
        return images.float().reshape(-1, 1, images.shape[1], images.shape[2])  # free, unlike a transpose
    return images.float().permute(0, 3, 1, 2)


def pooled_logit(outputs: Tensor, columns: Sequence[int]) -> Tensor:
    """The logit (...) of several classes together. Indexing by the list would copy it to the GPU on every call."""
    if len(columns) == 1:
        return outputs[..., columns[0]]
    return torch.stack([outputs[..., column] for column in columns], -1).logsumexp(-1)


def defect_logit(outputs: Tensor, targets: Sequence[Target]) -> Tensor | None:
    """Log-odds (...) that outputs (..., K) show a defect; None if no target has good classes."""
    odds = []
    for target, span in zip(targets, score_slices(targets), strict=True):
        good = [span.start + column for column, name in enumerate(target.classes) if name in target.good]
        bad = [column for column in range(span.start, span.stop) if column not in good]
        if good and bad:
            odds.append(pooled_logit(outputs, bad) - pooled_logit(outputs, good))
    return torch.stack(odds).amax(0) if odds else None


def good_and_bad(labels: Tensor, targets: Sequence[Target]) -> tuple[Tensor, Tensor]:
    """Which rows of labels (B, T) are known to be good, and which to be bad."""
    good = torch.full((len(labels),), any(target.good for target in targets), device=labels.device)
    bad = torch.zeros_like(good)
    for target, column in zip(targets, labels.T, strict=True):
        if target.good:
            passing = torch.stack([column == target.classes.index(name) for name in target.good]).any(0)
            good, bad = good & passing, bad | (~passing & ~column.isnan())
    return good, bad


def is_normal(labels: Tensor, targets: Sequence[Target]) -> Tensor:
    """Which rows show what an anomaly differs from: the good ones, or all if no class is called good."""
    good = good_and_bad(labels, targets)[0]
    return good if any(target.good for target in targets) else ~good


def mask_loss(suspicion: Tensor, masks: Tensor, good: Tensor) -> Tensor:
    """Balanced cross-entropy of defect log-odds (B, h, w) against masks (B, H, W, 1).

    Cells beside a defect count neither way. The worst false alarms count apart, or the many easy cells would hide them.
    """
    inside = nn.functional.adaptive_max_pool2d(planes(masks), suspicion.shape[1:])
    near = nn.functional.max_pool2d(inside, 3, 1, 1)[:, 0] > 0
    inside = inside[:, 0] > 0.5
    clear = ~near & (good | inside.flatten(1).any(1))[:, None, None]
    misses = (nn.functional.softplus(-suspicion) * inside).sum() / inside.sum().clamp(min=1)
    alarms = (nn.functional.softplus(suspicion) * clear).flatten(1)
    return misses + alarms.mean() + alarms.topk(-(-alarms.shape[1] // 32)).values.mean()
