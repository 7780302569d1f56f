"""Networks that do the work of two open tools, for timing. They are never trained."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d


class PatchCore(nn.Module):
    """WideResNet-50, and the distance of each patch to the nearest of those `remembered`."""

    def __init__(self, remembered: int) -> None:
        super().__init__()
        self.body = timm.create_model("wide_resnet50_2", features_only=True, out_indices=(2, 3))
        self.memory = nn.Conv2d(512 + 1024, remembered, 1)

    def forward(self, image: Tensor) -> Tensor:
        fine, coarse = (avg_pool2d(maps, 3, 1, 1) for maps in self.body(image))
        patches = torch.cat([fine, interpolate(coarse, scale_factor=2)], 1)
        return (patches.square().sum(1) + self.memory(patches).amin(1)).amax((1, 2))


def unit(inputs: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, width, kernel, stride, kernel // 2), nn.SiLU())


class Stage(nn.Module):
    """Half of the channels go through residual blocks, and every block's output is merged."""

    def __init__(self, inputs: int, width: int, depth: int = 1) -> None:
        super().__init__()
        half = width // 2
        self.enter, self.merge = unit(inputs, width, 1), unit((2 + depth) * half, width, 1)
        self.blocks = nn.ModuleList(nn.Sequential(unit(half, half), unit(half, half)) for _ in range(depth))

    def forward(self, *maps: Tensor) -> Tensor:
        parts = list(self.enter(torch.cat(maps, 1)).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.merge(torch.cat(parts, 1))


class NanoDetector(nn.Module):
    """The size of a YOLO nano: 3 million weights, and 4 billion multiplications at 640x640. Boxes are not decoded."""

    def __init__(self, classes: int = 6) -> None:
        super().__init__()
        self.stem = unit(3, 16, 3, 2)
        self.body = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), Stage(width, width, depth))
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.widen = unit(256, 128, 1), unit(512, 256, 1)
        self.ups = nn.ModuleList([Stage(384, 128), Stage(192, 64)])
        self.halvings = nn.ModuleList([unit(64, 64, 3, 2), unit(128, 128, 3, 2)])
        self.downs = nn.ModuleList([Stage(192, 128), Stage(384, 256)])
        self.heads = nn.ModuleList(
            nn.Sequential(unit(width, 64), unit(64, 64), nn.Conv2d(64, outputs, 1))
            for width in (64, 128, 256)
            for outputs in (64, classes)
        )

    def forward(self, image: Tensor) -> Tensor:
        maps = [self.stem(image)]
        for stage in self.body:
            maps.append(stage(maps[-1]))
        pools = [self.narrow(maps.pop())]
        for _ in range(3):
            pools.append(max_pool2d(pools[-1], 5, 1, 2))
        ups = [self.widen(torch.cat(pools, 1))]
        for stage in self.ups:
            ups.append(stage(interpolate(ups[-1], scale_factor=2), maps.pop()))
        levels = [ups.pop()]
        for halve, stage in zip(self.halvings, self.downs, strict=True):
            levels.append(stage(halve(levels[-1]), ups.pop()))
        return torch.cat([head(levels[place // 2]).flatten(1) for place, head in enumerate(self.heads)], 1)
