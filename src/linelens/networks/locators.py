"""The networks that read a scout's overview: planes (B, C, H, W) to one feature vector per cell of 8x8 pixels."""

import torch
from torch import Tensor, nn

from linelens.networks.base import Blueprint
from linelens.networks.compact import Stem, block
from linelens.networks.trimmed import STAGE_WIDTHS, pretrained_stages

DEEP_PIXELS = 300_000
"""An overview no larger than this can afford a locator that sees more context."""


class PretrainedLocator(nn.Module):
    """The first stages of a pretrained network, which know textures that a few dozen defects cannot teach."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        stem, stages, self.licence = pretrained_stages(blueprint)
        self.body = nn.Sequential(stem, *stages[:2])
        self.context = nn.Sequential(*stages[2:], block(STAGE_WIDTHS[3], 32, 1))
        self.join = block(STAGE_WIDTHS[1] + 32, 32, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.body(pixels)  # 1/8 size
        return self.join(torch.cat([fine, nn.functional.interpolate(self.context(fine), fine.shape[2:])], 1))


def build_locator(blueprint: Blueprint, overview_pixels: float) -> tuple[nn.Module, int]:
    """A locator, and the width of its features."""
    if blueprint.options.pretrained_locator:
        return PretrainedLocator(blueprint), 32
    stem = Stem(blueprint.channels, 16, (0, 0))
    if overview_pixels <= DEEP_PIXELS:
        return nn.Sequential(stem, block(16, 32, 2), block(32, 32, 1), block(32, 32, 1, 2)), 32
    return nn.Sequential(stem, block(16, 16, 2)), 16
