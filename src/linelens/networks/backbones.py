"""Any timm backbone, and torchvision's ShuffleNetV2, under the same heads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from linelens.core.errors import SettingsError, did_you_mean
from linelens.networks.base import Blueprint
from linelens.networks.pooled import PooledNetwork
from linelens.networks.weights import fetch_weights

SHUFFLENET = "shufflenet_v2_x1_0"
RECORDABLE = ("mobilenetv2", "mobilenetv3", "mobilenetv4", "efficientnet", "ghostnet_", "resnet", "res2net", SHUFFLENET)
"""Plain convolutional families. Some of timm's others copy from the CPU as they run."""


class Backbone(nn.Module):
    """Scales pixels as the weights expect, and gives the last feature map as (B, C, h, w)."""

    def __init__(self, network: nn.Module, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.network = network
        self.scale = nn.Buffer((1 / (255 * deviation))[:, None, None])
        self.shift = nn.Buffer((-mean / deviation)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        scaled = pixels * self.scale + self.shift
        maps = getattr(self.network, "forward_features", self.network)(scaled)
        if maps.ndim == 3:  # a transformer's tokens
            tokens = maps[:, getattr(self.network, "num_prefix_tokens", 0) :]
            side = round(tokens.shape[1] ** 0.5)  # these networks take square images
            return tokens.transpose(1, 2).unflatten(2, (side, side))
        return maps.permute(0, 3, 1, 2) if getattr(self.network, "output_fmt", "") == "NHWC" else maps


def fixed_size(name: str, others: Sequence[str]) -> tuple[int, int] | None:
    """The only input size that the named backbone accepts, if there is just one. Refuses an unknown name.

    `others` are the names that `--model` takes besides backbones.
    """
    import timm

    if name == SHUFFLENET:
        return None
    if not timm.is_model(name):
        hint = did_you_mean(name, [*others, *timm.list_models()])
        raise SettingsError(f"--model {name!r} is not {', '.join(others)} or a timm backbone.{hint}")
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise SettingsError(f"--model {name!r}: {error}") from error
    return config.input_size[1:] if config and config.fixed_input_size else None


def _freeze_costly_layers(network: nn.Module) -> None:
    """Edge and texture filters carry over to any product as they are, and their gradients cost the most."""
    stages = getattr(network, "feature_info", ())
    early = [stage["module"] + "." for stage in stages if stage["reduction"] <= 4]
    names, parameters = zip(*network.named_parameters(), strict=True)
    last = max((place for place, name in enumerate(names) if name.startswith(tuple(early))), default=-1)
    for parameter in parameters[: last + 1]:
        parameter.requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3:
            layer.weight.requires_grad_(False)


def timm_body(blueprint: Blueprint) -> tuple[Backbone, str]:
    import timm

    options, licence = blueprint.options, ""
    source: Path | None = None
    if options.pretrained:
        config = timm.models.get_pretrained_cfg(options.model)
        source = fetch_weights(options.model, config.hf_hub_id if config else None, options.weights)
        licence = (config and config.license) or "see the publisher's page"
    try:
        network: Any = timm.create_model(
            options.model,
            pretrained=options.pretrained,
            pretrained_cfg_overlay={"file": str(source)} if source else None,
            in_chans=blueprint.channels,
            num_classes=0,
        )
    except Exception as error:  # timm passes on the errors of whichever library reads the file
        if not options.weights:
            raise
        raise SettingsError(f"{source} does not hold weights for {options.model}: {str(error)[:200]}") from error
    if options.pretrained and not options.tune_all:
        _freeze_costly_layers(network)
    mean, deviation = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    if blueprint.channels == 1:
        mean, deviation = mean.mean(0, keepdim=True), deviation.mean(0, keepdim=True)
    return Backbone(network, mean, deviation), licence


def _shufflenet_body(blueprint: Blueprint) -> Backbone:
    import torchvision

    if blueprint.options.pretrained:
        raise SettingsError(f"{SHUFFLENET} is trained from scratch only. Add --set pretrained=false.")
    whole = torchvision.models.shufflenet_v2_x1_0()
    whole.conv1[0] = nn.Conv2d(blueprint.channels, 24, 3, 2, 1, bias=False)
    return Backbone(nn.Sequential(*list(whole.children())[:-1]), torch.tensor([0.45]), torch.tensor([0.225]))


def _early_stages(body: Backbone) -> list[str]:
    if getattr(body.network, "output_fmt", "") == "NHWC":
        return []
    stages, layers = getattr(body.network, "feature_info", ()), dict(body.named_modules())
    return [name for stage in stages if stage["reduction"] <= 16 and (name := f"network.{stage['module']}") in layers]


def build_backbone(blueprint: Blueprint) -> PooledNetwork:
    body, licence = (_shufflenet_body(blueprint), "") if blueprint.options.model == SHUFFLENET else timm_body(blueprint)
    with torch.no_grad():
        width = body.eval()(torch.zeros(1, blueprint.channels, *blueprint.size_hw)).shape[1]
    network = PooledNetwork(blueprint, body.train(), width, _early_stages(body))
    network.recordable = blueprint.options.model.startswith(RECORDABLE)
    network.weights_licence = licence
    return network
