"""The networks that read a scout's overview: planes (B, C, H, W) to one feature vector per cell of 8x8 pixels."""

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from linelens.networks.backbones import timm_body
from linelens.networks.base import Blueprint
from linelens.networks.compact import Stem, block

PRETRAINED = "mobilenetv3_small_100"
DEEP_PIXELS = 300_000
"""An overview no larger than this can afford a locator that sees more context."""


class PretrainedLocator(nn.Module):
    """The first stages of a pretrained network, which know textures that a few dozen defects cannot teach."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        options = replace(blueprint.options, model=PRETRAINED)
        self.body, self.licence = timm_body(
            Blueprint(blueprint.targets, blueprint.channels, blueprint.size_hw, options)
        )
        whole = self.body.network
        stages = list(whole.get_submodule("blocks").children())
        self.body.network = nn.Sequential(whole.get_submodule("conv_stem"), whole.get_submodule("bn1"), *stages[:2])
        self.context = nn.Sequential(*stages[2:4], block(48, 32, 1))
        self.join = block(24 + 32, 32, 1)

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
