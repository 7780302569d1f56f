"""Pretrained MobileNetV3 as a purely local network: each cell's features depend only on the pixels around it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import torch
from msgspec import structs
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from linelens.core.errors import SettingsError
from linelens.networks.backbones import timm_body
from linelens.networks.base import Blueprint
from linelens.networks.options import NetworkOptions
from linelens.networks.weights import fetch_weights

Size = Literal["small", "large"]
SOURCES: dict[Size, str] = {"small": "mobilenetv3_small_100", "large": "mobilenetv3_large_100"}
WIDTHS = {"small": (24, 40, 48, 96), "large": (40, 80, 112, 160)}
"""Of the maps at 1/8, 1/16, 1/16 and 1/32 of the image's size."""


def sizes_at_hand(options: NetworkOptions) -> tuple[Size, ...]:
    """The bodies that there are weights for, smallest first. `--weights` holds one of them."""
    if not options.weights:
        return tuple(SOURCES)
    try:
        with safe_open(fetch_weights("", None, options.weights), "pt") as file:
            return ("large",) if "blocks.6.0.conv.weight" in file.keys() else ("small",)  # noqa: SIM118
    except SafetensorError as error:
        raise SettingsError(f"{options.weights} does not hold weights: {error}.") from error


def freeze(layers: nn.Module) -> None:
    """Fold each batch normalisation into its convolution, and end all learning."""
    for name, layer in list(layers.named_modules()):
        if isinstance(layer, nn.Conv2d):
            convolution: Any = layer
        elif isinstance(layer, nn.BatchNorm2d):
            folded = nn.utils.fuse_conv_bn_eval(convolution.eval(), layer.eval())
            convolution.weight, convolution.bias = folded.weight, folded.bias
            layers.set_submodule(name, layer.get_submodule("act"))
    layers.requires_grad_(False)


class Body(nn.Module):
    """Planes (B, C, H, W) to the first `maps` of the four feature maps in `WIDTHS`."""

    def __init__(self, blueprint: Blueprint, size: Size, maps: int = 4) -> None:
        super().__init__()
        if not blueprint.options.pretrained:
            raise SettingsError("The patch model needs pretrained weights. Without them, use --model compact.")
        options = structs.replace(blueprint.options, model=SOURCES[size])
        self.stem, self.licence = timm_body(replace(blueprint, options=options))
        whole: Any = self.stem.network
        *early, eighth, sixteenth, wider, last = whole.blocks[:-1]
        self.stem.network = nn.Sequential(whole.conv_stem, whole.bn1, *early)
        self.stages = nn.ModuleList([eighth, sixteenth, wider, last][:maps])
        self.size, self.widths = size, WIDTHS[size][:maps]
        # Even padding would put each cell over the corner of its 16 pixels, and every finding beside its defect.
        halving, reach = sixteenth[0].conv_dw, sixteenth[0].conv_dw.padding[0]
        halving.padding = (0, 0)
        sixteenth[0].conv_dw = nn.Sequential(nn.ZeroPad2d((reach - 1, reach + 1) * 2), halving)
        freeze(self.stem)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return self.after_stem(self.stem(pixels))

    def after_stem(self, early: Tensor) -> list[Tensor]:
        """No training changes the stem, so two bodies can share its work, which is a third of theirs."""
        maps = [early]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    @torch.no_grad()
    def fix_gates(self, pictures: Iterable[Tensor]) -> None:
        """Replace each squeeze-and-excite gate by its mean on these planes.

        A gate reads the whole image. It would let a defect change every cell, and make a crop unlike its image.
        """
        blocks: list[Any] = [block for block in self.modules() if hasattr(getattr(block, "se", None), "gate")]
        gates: list[list[Tensor]] = [[] for _ in blocks]
        for block, seen in zip(blocks, gates, strict=True):
            block.se.gate.register_forward_hook(lambda _layer, _inputs, gate, seen=seen: seen.append(gate))
        for pixels in pictures:
            self.eval()(pixels)
        for block, seen in zip(blocks, gates, strict=True):
            following = block.conv_pwl if hasattr(block, "conv_pwl") else block.conv_pw
            following.weight *= torch.cat(seen).mean(0, keepdim=True)
            block.se = nn.Identity()
