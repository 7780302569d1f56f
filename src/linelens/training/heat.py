"""Gives a model's heat maps one colour scale, on which a good part does not glow."""

import numpy as np
import torch

from linelens.core.targets import score_slices
from linelens.networks.agents import Agents
from linelens.networks.base import Network, good_and_bad
from linelens.networks.pooled import PooledNetwork
from linelens.training.examples import Examples


@torch.no_grad()
def calibrate_heat(network: Network, examples: Examples, rows: np.ndarray, *, plain: bool) -> dict[str, float]:
    """The value of full colour, by target. Unless `plain` Grad-CAM is wanted, the network's maps are changed too.

    A class's map becomes its evidence over the good class's (or over the mean of all), less the peak that good parts
    reach. A value's map is centred, so that it shows what raises and what lowers the value.
    """
    good, bad = good_and_bad(torch.from_numpy(examples.labels[rows]), network.targets)
    if isinstance(network, Agents) and good.any():
        network.settle(batch.images for batch in examples.in_order(rows[good.numpy()]))
    if not isinstance(network, PooledNetwork):
        return {}
    spans = list(zip(examples.targets, score_slices(examples.targets), strict=True))
    network.heat_offset.zero_()
    for target, span in spans:
        if target.is_class and not plain:
            reference = np.isin(target.classes, target.good or target.classes)
            network.heat_mix[span, span] -= network.heat_mix.new_tensor(reference / reference.sum())
    maps = torch.cat([network(batch.images).heat.flatten(2) for batch in examples.in_order(rows)])  # (n, K, h*w)
    scales = {}
    for (target, span), labels in zip(spans, torch.from_numpy(examples.labels[rows]).T, strict=True):
        own = maps[:, span]
        if not plain and target.good and good.any():
            level = own[good].amax(2).quantile(0.9, dim=0)
            for label in range(target.width):
                # Evidence that is spread thinly can be lower than the good parts' peaks, and must still show.
                if (shown := own[labels == label, label]).numel() and target.classes[label] not in target.good:
                    level[label] = level[label].minimum(shown.amax(1).quantile(0.25).lerp(own[good, label].mean(), 0.5))
            network.heat_offset[span] = -level
        elif not plain:
            network.heat_offset[span] = -own.mean((0, 2))
        own = own + network.heat_offset[span, None]
        if target.good and bad.any():
            own = own[bad][:, torch.tensor([name not in target.good for name in target.classes])]
        peaks = (own if target.is_class else own.abs()).amax((1, 2))
        scales[target.name] = float(peaks.quantile(0.75).clamp(min=0.1 * peaks.abs().max() + 1e-6))
    return scales
