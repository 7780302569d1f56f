"""Fits the head on each cell of the frozen features."""

import numpy as np
import torch
from torch import Tensor, nn

from linelens.networks.patches.cells import UNKNOWN, cell_loss
from linelens.networks.patches.network import MEMBERS, PatchNetwork
from linelens.training.fitting.examples import rarity
from linelens.training.fitting.patches.bank import Shot, hint

CELLS_SEEN, STEPS, BATCH, RATE = 2_400_000, (150, 500), 16, 3e-3
"""The head sees about this many cells, within these many steps."""
DROPOUT = 0.3
"""At each step, each member does without this share of the features. A few defects are soon learned by heart."""
NO_CELL = -1e4
"""The heat beyond the edge of a batch's smaller images."""


def _padded(maps: list[Tensor], value: float) -> Tensor:
    height, width = (max(one.shape[axis] for one in maps) for axis in (-2, -1))
    margins = [(0, width - one.shape[-1], 0, height - one.shape[-2]) for one in maps]
    return torch.stack([nn.functional.pad(one, margin, value=value) for one, margin in zip(maps, margins, strict=True)])


def _guide(network: PatchNetwork, shot: Shot, label: int) -> Tensor:
    """Log-odds (h, w) that each cell shows the shot's class."""
    guide = hint(network, shot.features) if network.defects[label] else torch.zeros_like(shot.features.fine[0, 0])
    if shot.places is not None and (shot.places > 0).any():
        guide = guide - 1e3 * (shot.places <= 0)
    return guide.float()


def fit_cells(network: PatchNetwork, shots: list[Shot], truth: np.ndarray, seed: int) -> None:
    """Without masks it learns which cells matter from the shots' classes, `truth` (n,)."""
    assert network.cells and network.column is not None
    random, device = np.random.default_rng(seed), network.lean.device
    first, first_bias, last, last_bias = network.cells.parameters()
    chances = rarity([network.targets[network.column]], truth[:, None])
    sample = torch.cat([shot.features.fine.flatten(2) for shot in shots[:: 1 + len(shots) // 50]], 2).float()
    mean, spread = sample.mean((0, 2))[:, None, None], sample.std((0, 2))[:, None, None] + 1e-3
    guides = [_guide(network, shot, int(label)) for shot, label in zip(shots, truth, strict=True)]

    def on_raw_features(weight: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer's weight and bias. It learns as if on standardised features."""
        return weight / spread, first_bias - (weight / spread * mean).sum((1, 2, 3))

    def members_heat(picks: np.ndarray) -> Tensor:
        """(B * MEMBERS, classes, h, w)"""
        kept = torch.from_numpy(random.random((MEMBERS, len(mean), 1, 1)) > DROPOUT).to(device)
        layer = on_raw_features(first * kept.repeat_interleave(len(first) // MEMBERS, 0) / (1 - DROPOUT))
        apart = torch.cat(last.chunk(MEMBERS, 1)), last_bias.repeat(MEMBERS)
        hidden = (nn.functional.conv2d(shots[pick].features.fine.float(), *layer).relu() for pick in picks)
        maps = [nn.functional.conv2d(own, *apart, padding=1, groups=MEMBERS)[0] for own in hidden]
        return _padded(maps, NO_CELL).unflatten(1, (MEMBERS, -1)).flatten(0, 1) * network.defects

    optimiser = torch.optim.AdamW(network.cells.parameters(), RATE, weight_decay=0.1, fused=True)
    steps = int(np.clip(CELLS_SEEN / BATCH / np.mean([one.numel() for one in guides]), *STEPS))
    for step, picks in enumerate(random.choice(len(shots), (steps, BATCH), p=chances / chances.sum())):
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        places = [
            torch.full_like(guides[pick], UNKNOWN) if (known := shots[pick].places) is None else known for pick in picks
        ]
        told = torch.from_numpy(truth[picks]), _padded(places, UNKNOWN), _padded([guides[n] for n in picks], NO_CELL)
        labels, marks, hints = (one.to(device).repeat_interleave(MEMBERS, 0) for one in told)
        optimiser.zero_grad()
        cell_loss(members_heat(picks), labels, marks, network.defects, hints).backward()
        optimiser.step()
    first.data, first_bias.data = on_raw_features(first)
    last.data /= MEMBERS
