"""Trimmed: the first four stages of pretrained MobileNetV3-Small, and one new layer.

The stages left out know ImageNet's objects more than surfaces. Without them the network is faster, learns a few
hundred images as well, and has a heat map twice as fine.
"""

from dataclasses import replace

from msgspec import structs
from torch import nn

from linelens.networks.backbones import Backbone, timm_body
from linelens.networks.base import Blueprint
from linelens.networks.pooled import PooledNetwork

SOURCE = "mobilenetv3_small_100"
STAGE_WIDTHS = (16, 24, 40, 48)
"""At 1/4, 1/8, 1/16 and 1/16 of the image's size."""
WIDTH = 192


def pretrained_stages(blueprint: Blueprint) -> tuple[Backbone, list[nn.Module], str]:
    """A body that holds only the stem, the stages that follow it, and the licence of their weights."""
    body, licence = timm_body(replace(blueprint, options=structs.replace(blueprint.options, model=SOURCE)))
    whole = body.network
    body.network = nn.Sequential(whole.get_submodule("conv_stem"), whole.get_submodule("bn1"))
    return body, list(whole.get_submodule("blocks").children())[: len(STAGE_WIDTHS)], licence


def build_trimmed(blueprint: Blueprint) -> PooledNetwork:
    stem, stages, licence = pretrained_stages(blueprint)
    widen = nn.Conv2d(STAGE_WIDTHS[-1], WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)
    network = PooledNetwork(blueprint, nn.Sequential(stem, *stages, *widen), WIDTH, taps=("0", "1", "2", "4"))
    network.weights_licence = licence
    return network
