"""Fixed measures of exposure and detail for the camera check. No training can make a model ignore them."""

import math

import torch
from torch import Tensor, nn

from linelens.networks.base import planes

ZONES = 2
SAMPLES = 10
"""Patches along one side of a zone."""


class Exposure(nn.Module):
    """Log brightness, clipping and detail at several scales, in each zone, from a sparse grid of 4x4 patches."""

    def __init__(self, channels: int, size_hw: tuple[int, int], *, any_size: bool) -> None:
        super().__init__()
        waves = torch.cos(math.pi * torch.arange(4.0)[:, None] * (torch.arange(4.0) + 0.5) / 4)
        pairs = ((0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (2, 2), (0, 3), (3, 0), (3, 3))
        detail = torch.stack([torch.outer(waves[down], waves[across]) / 2 for down, across in pairs])
        flat = torch.full((1, 4, 4), 1 / 16)
        weight = torch.cat([flat, -flat, flat, -flat, flat, flat, flat, detail])[:, None].repeat(1, channels, 1, 1)
        weight /= channels
        if channels == 3:
            weight[4:7] *= 3 * torch.eye(3)[:, :, None, None]  # one colour each
        self.weight = nn.Buffer(weight)
        # Brightness, darkness, the part above 192, the part below 64, three colours, and the detail.
        self.bias = nn.Buffer(torch.tensor([0.0, 255, -192, 64] + [0] * 12))
        # What counts as nothing: a few bright pixels more or less must not look like a large change.
        self.floor = nn.Buffer(torch.tensor([4.0] * 7 + [0.25] * 9)[:, None, None])
        self.stride = [max(1, (side - 4) // (ZONES * SAMPLES - 1)) for side in size_hw]
        self.zone = (
            None
            if any_size
            else [((side - 4) // step + 1) // ZONES for side, step in zip(size_hw, self.stride, strict=True)]
        )
        self.width = len(weight) * (1 if any_size else ZONES**2)

    def forward(self, images: Tensor) -> Tensor:
        responses = nn.functional.conv2d(planes(images), self.weight, self.bias, self.stride).relu()
        zones = nn.functional.avg_pool2d(responses, self.zone) if self.zone else responses.mean((2, 3), keepdim=True)
        return (zones + self.floor).log().flatten(1)
