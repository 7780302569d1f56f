"""Compact: a patch stem and a few strided convolutions, small enough to judge a frame in microseconds.

Widths are multiples of 16, which fill a CPU's vector registers; anything narrower costs the same time.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from linelens.networks.base import Blueprint
from linelens.networks.pooled import PooledNetwork

PATCH, STEM_WIDTH = 4, 16
LAYERS = ((16, 2), (32, 2), (48, 2))
"""The width and stride of each convolution."""
FINE_LAYERS = ((16, 1), (32, 2), (48, 2), (64, 2))


class Stem(nn.Module):
    """Reads raw pixels in patches. The scaling is part of the weights, so it costs nothing in the exported graph."""

    def __init__(self, channels: int, width: int, padding: tuple[int, int]) -> None:
        super().__init__()
        self.padding = padding
        self.weight = nn.Parameter(torch.randn(width, channels, PATCH, PATCH) / (2 * PATCH * channels**0.5))
        self.rest = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True))

    def forward(self, pixels: Tensor) -> Tensor:
        """From planes (B, C, H, W) on a scale of 0 to 255."""
        weight = (self.weight / 64).to(memory_format=torch.channels_last)
        return self.rest(nn.functional.conv2d(pixels, weight, -2 * self.weight.sum((1, 2, 3)), PATCH, self.padding))


def block(inputs: int, width: int, stride: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, width, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def centred(layers: nn.Module, input_hw: Sequence[int]) -> nn.Module:
    """A block of stride 2 whose cells lie over the middle of their share of the image, not over its top left corner."""
    layers.get_submodule("0").padding = (0, 0)  # type: ignore[assignment]
    top, left = (side % 2 for side in input_hw)
    return nn.Sequential(nn.ZeroPad2d((left, 1, top, 1)), layers)


def build_compact(blueprint: Blueprint, blocks: int = 4) -> PooledNetwork:
    """At most `blocks` convolutions follow the stem; fewer give a finer heat map."""
    height, width = blueprint.size_hw
    # A small image can afford a stride-1 layer in the same time, which measures edges more finely.
    layers = (FINE_LAYERS if height * width <= 100 * 100 else LAYERS)[:blocks]
    widths = [STEM_WIDTH, *(layer[0] for layer in layers)]
    # Just enough padding for the last patch to reach the image's edge.
    stem = Stem(blueprint.channels, STEM_WIDTH, ((-height % PATCH + 1) // 2, (-width % PATCH + 1) // 2))
    body, sides = nn.Sequential(stem), [-(-side // PATCH) for side in (height, width)]
    for inputs, (outputs, stride) in zip(widths, layers, strict=False):
        body.append(block(inputs, outputs, stride))
        if len(body) > len(layers) and stride == 2:
            body[-1] = centred(body[-1], sides)
        sides = [-(-side // stride) for side in sides]
    return PooledNetwork(blueprint, body, widths[-1], taps=("0", "1", "2"))
