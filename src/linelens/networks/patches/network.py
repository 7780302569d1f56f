"""The patch model as it is shipped: a frozen body, its memory and heads, and perhaps a tuned branch.

The memory never sees a defect, so labelled defects of one kind cannot blind the model to another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from linelens.core.targets import score_slices
from linelens.networks.base import Answer, Blueprint, Network, planes
from linelens.networks.patches.body import Body, freeze, sizes_at_hand
from linelens.networks.patches.cells import defect_classes, located_column, resized, worst
from linelens.networks.patches.memory import Memory
from linelens.networks.patches.narrowing import find_cuts, narrow
from linelens.networks.patches.tuned import TunedBranch

MEMBERS, HIDDEN = 2, 48
"""The head on each cell is the mean of two that are fitted apart, since one alone owes much to luck."""
CELL = 32
KINDS = 24, 48, 48
"""Of patch, in the memory of each of `Features.scales`. The first has most cells, and mainly says where."""
LOG_ODDS_PER_ANOMALY = 10.0


class Features(NamedTuple):
    fine: Tensor
    """(B, width, H / 16, W / 16): for small defects."""
    coarse: Tensor
    """(B, width, H / 32, W / 32): for wrong shapes and misplaced parts."""

    def scales(self) -> tuple[Tensor, Tensor, Tensor]:
        """Both maps, and the means of 2x2 coarse cells, in which the noise of where a part lies on the grid cancels."""
        window = [min(2, side) if isinstance(side, int) else 2 for side in self.coarse.shape[2:]]
        return *self, nn.functional.avg_pool2d(self.coarse, window, 1)

    def pooled(self) -> Tensor:
        """(B, F): the means of both maps, then their maxima."""
        return torch.cat([maps.mean((2, 3)) for maps in self] + [maps.amax((2, 3)) for maps in self], 1)


def cell_head(width: int, classes: int) -> nn.Sequential:
    """A cell's neighbours help to name its defect: a crack goes on, and a pit does not."""
    hidden = MEMBERS * HIDDEN
    return nn.Sequential(nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, classes, 3, padding=1))


class PatchNetwork(Network):
    """Its outputs are a weighted sum of opinions: the scene's, the memory's, the worst cells' and the branch's."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.body = Body(blueprint, blueprint.options.body or sizes_at_hand(blueprint.options)[-1])
        freeze(self.body)
        self.weights_licence, self.any_size = self.body.licence, blueprint.any_size
        fine, coarse = sum(self.body.widths[:3]), sum(self.body.widths[2:])
        self.memories = nn.ModuleList(map(Memory, (fine, coarse, coarse), KINDS))
        self.scene = nn.Linear(2 * (fine + coarse), blueprint.outputs)
        self.scene_heat = nn.Conv2d(fine, blueprint.outputs, 1)
        self.column = located_column(self.targets)
        self.cells: nn.Module | None = None
        self.branch: TunedBranch | None = None
        if self.column is not None:
            target, self.span = self.targets[self.column], score_slices(self.targets)[self.column]
            self.cells, self.defects = cell_head(fine, target.width), nn.Buffer(defect_classes(target))
            if blueprint.options.tune:
                self.branch = TunedBranch(replace(blueprint, targets=(target,)), self.body.size)
        opinions = 1 + 2 * bool(self.cells) + bool(self.branch)
        self.trust = nn.Buffer(torch.ones(opinions, blueprint.outputs))
        self.calm = nn.Buffer(torch.zeros(()))
        """The heat that good parts reach. Only what is above it is a finding."""
        self.lean = nn.Buffer(torch.zeros(blueprint.outputs))

    def fix_gates(self, pictures: Sequence[Tensor]) -> None:
        """Before anything is fitted, from the planes of a few good images."""
        for body in (module for module in self.modules() if isinstance(module, Body)):
            body.fix_gates(pictures)

    def narrow(self, pictures: Iterable[Tensor]) -> None:
        """Once the gates are fixed, cut the channels that these planes do not need."""
        cuts = find_cuts(self.body, pictures)
        for body in (module for module in self.modules() if isinstance(module, Body)):
            narrow(body, cuts)

    def features(self, pixels: Tensor) -> Features:
        return self._after_stem(self._stem(pixels))

    def _stem(self, pixels: Tensor) -> Tensor:
        if self.any_size:  # a last row of cells that is partly empty would be unlike any other
            size: Any = [torch.sym_max((side + CELL // 2) // CELL, 2) * CELL for side in pixels.shape[2:]]
            pixels = nn.functional.interpolate(pixels, size, mode="bilinear")
        return self.body.stem(pixels)

    def _after_stem(self, early: Tensor) -> Features:
        eighth, sixteenth, wider, last = self.body.after_stem(early)
        fine = torch.cat([nn.functional.avg_pool2d(eighth, 2, ceil_mode=True), sixteenth, wider], 1)
        return Features(fine, torch.cat([nn.functional.avg_pool2d(wider, 2, ceil_mode=True), last], 1))

    def anomaly(self, features: Features) -> tuple[Tensor, Tensor]:
        """The score (B, 1) and its map (B, h, w). A typical training image scores 1."""
        fine, coarse, broad = (memory(maps) for memory, maps in zip(self.memories, features.scales(), strict=True))
        score = (worst(fine) + worst(coarse) + worst(broad)) / 3
        return score[:, None], (fine + resized(coarse[:, None], fine)[:, 0]) / 2

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        features = self._after_stem(early := self._stem(planes(images)))
        anomaly, anomaly_map = self.anomaly(features)
        answer = Answer(0 * anomaly, features.fine.mean((2, 3)), anomaly=anomaly, anomaly_map=anomaly_map)
        if self.scene.out_features == 1 and self.targets[0].is_class:  # good parts alone
            return answer
        opinions, heat = [self.scene(features.pooled())], self.scene_heat(features.fine)
        if self.cells:
            maps = [self.cells(features.fine) * self.defects]
            maps += [self.branch.heat_after_stem(early)] if self.branch else []
            unlike_good = LOG_ODDS_PER_ANOMALY * anomaly.clamp(min=0.5).log() * self.defects.flatten()
            around = self.span.start, self.scene.out_features - self.span.stop
            opinions += [nn.functional.pad(own, around) for own in (unlike_good, *map(worst, maps))]
            located = maps[-1] - self.calm * self.defects
            heat = self._with_located(heat, located) if any(around) else located
        stacked = torch.stack(opinions, 1)
        return answer._replace(outputs=(stacked * self.trust).sum(1) + self.lean, heat=heat, opinions=stacked)

    def _with_located(self, heat: Tensor, located: Tensor) -> Tensor:
        heat = resized(heat, located)
        return torch.cat([heat[:, : self.span.start], located, heat[:, self.span.stop :]], 1)
