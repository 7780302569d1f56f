"""A feature map, pooled and read by parallel linear heads: the weld paper's design (Fig. 3), for any targets."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from linelens.core.targets import score_slices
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
from linelens.networks.flaw_head import FlawHead
from linelens.networks.heat import against_good, full_heat, heat_offsets

FLAW_WEIGHT = 0.5
TELLS_APART = 0.8
"""The AUROC from which the flaw head is taken to see the real defects."""


def _mean(maps: Tensor) -> Tensor:
    return nn.functional.avg_pool2d(maps, maps.shape[2:])  # ONNX Runtime does this in its fast layout, unlike a mean


class PooledNetwork(Network):
    """`body` maps pixels (B, C, H, W) to a feature map (B, width, h, w).

    The camera check reads the layers of the body that `taps` names, or else the last. Early layers tell products
    apart far better than the last, which has learned to ignore all but the targets.
    """

    def __init__(self, blueprint: Blueprint, body: nn.Module, width: int, taps: Sequence[str] = ()) -> None:
        super().__init__(blueprint)
        self.body, self.taps, self.options = body, taps, blueprint.options
        self.learns_flaws = self.options.learn_flaws
        self.with_max = blueprint.options.pooling != "mean"
        self.dropout = nn.Dropout(blueprint.options.dropout or 0.0)
        # One matrix holds every head: each target owns its rows.
        self.heads = nn.Linear(width * (1 + self.with_max), blueprint.outputs)
        # A fresh head is silent, so its first gradients cannot wreck pretrained features.
        nn.init.normal_(self.heads.weight, std=0.01 / width**0.5)
        # Calibration may turn Grad-CAM's maps into evidence against a good part, which is zero for most good parts.
        self.heat_mix = nn.Buffer(torch.eye(blueprint.outputs))
        self.heat_offset = nn.Parameter(torch.zeros(blueprint.outputs))
        self.flaw_heat = nn.Buffer(torch.zeros(blueprint.outputs, width))
        self.flaws = FlawHead(width)
        # A second head, used only in training, gets the early layers going: alone, the last one barely learns.
        with torch.no_grad():
            tapped = self.eval()._maps(torch.zeros(1, blueprint.channels, *blueprint.size_hw))[1]
        self.early_flaws = FlawHead(tapped[-1].shape[1]) if tapped else None
        self.train()

    def _maps(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The last feature map, and those of the taps."""
        tapped: list[Tensor] = []

        def note(_layer: nn.Module, _inputs: object, maps: object) -> None:
            if isinstance(maps, Tensor) and maps.ndim == 4:
                tapped.append(maps)

        with ExitStack() as hooks:
            for name in self.taps:
                hooks.enter_context(self.body.get_submodule(name).register_forward_hook(note))
            return self.body(pixels).float(), tapped

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        maps, tapped = self._maps(planes(images))
        answer = self.read(maps)
        return answer._replace(features=torch.cat([*map(_mean, tapped)], 1).flatten(1)) if tapped else answer

    def read(self, maps: Tensor) -> Answer:
        """The answer for a feature map (B, width, h, w)."""
        with torch.autocast(maps.device.type, enabled=False):
            pooled = means = _mean(maps)
            if self.with_max:
                pooled = torch.cat([pooled, nn.functional.max_pool2d(maps, maps.shape[2:])], 1)
            # Grad-CAM (Eq. 8, 9) in closed form: the gradient of a mean or a maximum sums to 1 over the map,
            # so alpha is the heads' weight divided by the constant Z.
            alpha = self.heat_mix @ self.heads.weight.unflatten(1, (-1, maps.shape[1])).sum(1) + self.flaw_heat
            heat = nn.functional.conv2d(maps, alpha[:, :, None, None], self.heat_offset)
            answer = Answer(self.heads(self.dropout(pooled.flatten(1))), means.flatten(1), heat)
            return self.flaws.added_to(answer, maps) if self.learns_flaws and not self.training else answer

    def loss(self, batch: Batch, objective: Objective) -> Tensor:
        count, images = len(batch.images), batch.images
        maps, tapped = self._maps(planes(images if batch.flawed is None else torch.cat([images, batch.flawed])))
        answer = self.read(maps[:count])
        assert answer.heat is not None
        loss = objective(answer.outputs, batch.labels).mean()
        if batch.flawed is not None:
            for head, own in [(self.flaws, maps), *([(self.early_flaws, tapped[-1])] if self.early_flaws else [])]:
                loss = loss + FLAW_WEIGHT * head.loss(own[:count], own[count:], batch, self.targets)
        if batch.masks is not None:
            suspicion = defect_logit(answer.heat.movedim(1, -1), self.targets)
            if suspicion is not None:
                loss = loss + 0.5 * mask_loss(suspicion, batch.masks, good_and_bad(batch.labels, self.targets)[0])
        return loss

    def settle(self, batches: Sequence[Batch]) -> None:
        labels = torch.cat([batch.labels for batch in batches]).cpu()
        self.heat_offset.zero_()
        self.flaw_heat.zero_()
        answers = [self(batch.images) for batch in batches]
        if self.options.signed_heat:
            self.heat_mix.copy_(against_good(self.targets))
            if self.learns_flaws and batches[0].masks is None:
                self._point_at_flaws(torch.cat([answer.anomaly for answer in answers]).cpu()[:, 0], labels)
            answers = [self(batch.images) for batch in batches]
        maps = torch.cat([answer.heat.flatten(2) for answer in answers]).cpu()
        offsets = heat_offsets(maps, labels, self.targets) * self.options.signed_heat
        self.heat_offset.copy_(offsets)
        self.full_heat = full_heat(maps + offsets[:, None], labels, self.targets)
        if self.options.dropout and self.options.refit_values:
            self._refit_values(torch.cat([answer.outputs for answer in answers]).cpu().numpy(), labels.numpy())

    def _point_at_flaws(self, anomalies: Tensor, labels: Tensor) -> None:
        """Where the defects look like flaws, show them by the flaw head, and only their classes by Grad-CAM.

        A label on the whole image lets its evidence gather in any cell. The flaw head was taught places.
        """
        good, bad = good_and_bad(labels, self.targets)
        if (anomalies[bad, None] > anomalies[good]).float().mean() > TELLS_APART:
            for target, span in zip(self.targets, score_slices(self.targets), strict=True):
                defects = [span.start + n for n, name in enumerate(target.classes) if name not in target.good]
                if target.good and defects:
                    self.heat_mix[defects] -= self.heat_mix[defects].mean(0)
                    self.flaw_heat[defects] = self.flaws.odds.weight.flatten()

    def _refit_values(self, outputs: np.ndarray, labels: np.ndarray) -> None:
        for target, span, truth in zip(self.targets, score_slices(self.targets), labels.T, strict=True):
            known = ~np.isnan(truth)
            if not target.is_class and known.any() and outputs[known, span].std() > 0.3:
                slope, intercept = np.polyfit(outputs[known, span.start], truth[known], 1).tolist()
                self.heads.weight[span] *= slope
                self.heads.bias[span] = self.heads.bias[span] * slope + intercept
