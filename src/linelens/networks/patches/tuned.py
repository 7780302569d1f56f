"""The patch model's second branch: a body that is tuned on crops, with a map for each class of one target."""

import torch
from torch import Tensor, nn

from linelens.networks.base import Answer, Batch, Blueprint, Network, Objective, planes
from linelens.networks.patches.body import Body, Size
from linelens.networks.patches.cells import cell_loss, defect_classes, resized, worst

HIDDEN = 48
CELL = 8


def _on_cells(places: Tensor) -> Tensor:
    """A cell that a defect only grazes is clear, or findings would be too large. A thin defect keeps its cells."""
    cells, shares = nn.functional.max_pool2d(places, CELL), nn.functional.avg_pool2d((places > 0).float(), CELL)
    return cells.masked_fill(shares < nn.functional.max_pool2d(shares, 3, 1, 1) / 2, 0)


class TunedBranch(Network):
    """Its blueprint has the one target. `Batch.masks` are maps of places."""

    recordable = False  # each step looks for new crops

    def __init__(self, blueprint: Blueprint, size: Size) -> None:
        super().__init__(blueprint)
        self.body = Body(blueprint, size, maps=3)
        fine, *coarse = self.body.widths
        self.detail = nn.Sequential(nn.Conv2d(fine, HIDDEN, 1, bias=False), nn.BatchNorm2d(HIDDEN))
        self.context = nn.Sequential(nn.Conv2d(sum(coarse), HIDDEN, 1, bias=False), nn.BatchNorm2d(HIDDEN))
        self.head = nn.Conv2d(HIDDEN, blueprint.outputs, 3, padding=1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.defects = nn.Buffer(defect_classes(self.targets[0]))

    def heat(self, pixels: Tensor) -> Tensor:
        """Planes (B, C, H, W) to log-odds (B, classes, H / 8, W / 8) against the good classes."""
        return self.heat_after_stem(self.body.stem(pixels))

    def heat_after_stem(self, early: Tensor) -> Tensor:
        fine, *coarse = self.body.after_stem(early)
        hidden = self.detail(fine) + resized(self.context(torch.cat(coarse, 1)), fine)
        return self.head(hidden.relu()).float() * self.defects

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        heat = self.heat(planes(images))
        return Answer(worst(heat), heat[:, :0, 0, 0], heat)

    def loss(self, batch: Batch, objective: Objective) -> Tensor:
        assert batch.masks is not None
        places = _on_cells(planes(batch.masks))[:, 0]
        return cell_loss(self.heat(planes(batch.images)), batch.labels[:, 0], places, self.defects)
