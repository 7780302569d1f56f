"""A feature map, pooled and read by parallel linear heads: the weld paper's design (Fig. 3), for any targets."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from linelens.networks.base import (
    Answer,
    Batch,
    Blueprint,
    Network,
    Objective,
    defect_logit,
    good_and_bad,
    mask_loss,
    planes,
)


def _mean(maps: Tensor) -> Tensor:
    return nn.functional.avg_pool2d(maps, maps.shape[2:])  # ONNX Runtime does this in its fast layout, unlike a mean


class PooledNetwork(Network):
    """`body` maps pixels (B, C, H, W) to a feature map (B, width, h, w).

    The novelty check reads the layers of the body that `taps` names, or else the last. Early layers tell products
    apart far better than the last, which has learned to ignore all but the targets.
    """

    def __init__(self, blueprint: Blueprint, body: nn.Module, width: int, taps: Sequence[str] = ()) -> None:
        super().__init__(blueprint)
        self.body, self.taps = body, taps
        self.with_max = blueprint.options.pooling != "mean"
        self.dropout = nn.Dropout(blueprint.options.dropout or 0.0)
        # One matrix holds every head: each target owns its rows.
        self.heads = nn.Linear(width * (1 + self.with_max), blueprint.outputs)
        # A fresh head is silent, so its first gradients cannot wreck pretrained features.
        nn.init.normal_(self.heads.weight, std=0.01 / width**0.5)
        # Calibration may turn Grad-CAM's maps into evidence against a good part, which is zero for most good parts.
        self.heat_mix = nn.Buffer(torch.eye(blueprint.outputs))
        self.heat_offset = nn.Parameter(torch.zeros(blueprint.outputs))

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        means: list[Tensor] = []

        def note(_layer: nn.Module, _inputs: object, maps: object) -> None:
            if isinstance(maps, Tensor) and maps.ndim == 4:
                means.append(_mean(maps))

        with ExitStack() as hooks:
            for name in () if self.training else self.taps:
                hooks.enter_context(self.body.get_submodule(name).register_forward_hook(note))
            answer = self.read(self.body(planes(images)).float())
        return answer._replace(features=torch.cat(means, 1).flatten(1)) if means else answer

    def read(self, maps: Tensor) -> Answer:
        """The answer for a feature map (B, width, h, w)."""
        with torch.autocast(maps.device.type, enabled=False):
            pooled = means = _mean(maps)
            if self.with_max:
                pooled = torch.cat([pooled, nn.functional.max_pool2d(maps, maps.shape[2:])], 1)
            # Grad-CAM (Eq. 8, 9) in closed form: the gradient of a mean or a maximum sums to 1 over the map,
            # so alpha is the heads' weight divided by the constant Z.
            alpha = self.heat_mix @ self.heads.weight.unflatten(1, (-1, maps.shape[1])).sum(1)
            heat = nn.functional.conv2d(maps, alpha[:, :, None, None], self.heat_offset)
            return Answer(self.heads(self.dropout(pooled.flatten(1))), means.flatten(1), heat)

    def loss(self, batch: Batch, objective: Objective) -> Tensor:
        answer = self(batch.images)
        loss = objective(answer.outputs, batch.labels).mean()
        if batch.masks is not None:
            suspicion = defect_logit(answer.heat.movedim(1, -1), self.targets)
            if suspicion is not None:
                loss = loss + 0.5 * mask_loss(suspicion, batch.masks, good_and_bad(batch.labels, self.targets)[0])
        return loss
