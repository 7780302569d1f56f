"""The frozen body's features of the training images, worked out once for all folds."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from linelens.networks.base import planes
from linelens.networks.patches.memory import Memory, memory_of
from linelens.networks.patches.network import KINDS, Features, PatchNetwork
from linelens.training.fitting.augment import Freedoms, drifted
from linelens.training.fitting.examples import Examples, rarity

BANK_PIXELS, BANK_IMAGES = 60_000_000, (200, 2000)
"""The good images, the others and their flipped copies each get about this many pixels, within these many images."""
MOVED_COPIES = 150
HINT_WEIGHT = 30.0
REMEMBERED_PATCHES = 50_000


class Shot(NamedTuple):
    row: int
    features: Features
    """Of one image, in float16."""
    pooled: Tensor
    places: Tensor | None
    """(h, w), on the fine map's cells."""
    moved: bool = False
    flipped: bool = False


@torch.no_grad()
def features_of(network: PatchNetwork, picture: np.ndarray) -> Features:
    pixels = torch.from_numpy(np.ascontiguousarray(picture))[None].to(network.lean.device)
    return network.features(planes(pixels))


@torch.no_grad()
def hint(network: PatchNetwork, features: Features) -> Tensor:
    """Log-odds (h, w) that each fine cell holds the image's defect, by how unlike the good parts it is.

    Left to itself, a head settles on whichever cells tell its few images apart, and those are seldom the defects.
    """
    return HINT_WEIGHT * network.anomaly(Features(*(maps.float() for maps in features)))[1][0].clamp(min=0.1).log()


def _shot(network: PatchNetwork, row: int, picture: np.ndarray, places: np.ndarray | None) -> Shot:
    features = features_of(network, picture)
    cells = None
    if places is not None:
        marks = planes(torch.from_numpy(np.ascontiguousarray(places))[None])
        cells = nn.functional.adaptive_max_pool2d(marks, features.fine.shape[2:])[0, 0].to(features.fine.device)
    return Shot(row, Features(*(maps.half() for maps in features)), features.pooled()[0], cells)


def fill_bank(
    network: PatchNetwork, examples: Examples, normal: np.ndarray, freedoms: Freedoms, seed: int
) -> list[Shot]:
    """Images as they are, good ones a little moved, and where the labels allow it, any of them flipped."""
    images, places, weights = examples.images, examples.masks, rarity(network.targets, examples.labels)
    most = int(np.clip(BANK_PIXELS * len(images) / sum(len(one) * one.shape[1] for one in images), *BANK_IMAGES))
    random = np.random.default_rng(seed)
    # The good images are drawn first, so that the memory is the same whichever defects there are.
    good, others = random.permutation(np.flatnonzero(normal))[:most], np.flatnonzero(~normal)
    moved = np.resize(good, MOVED_COPIES * (freedoms.shift or freedoms.light))
    shots = [_shot(network, row, drifted(images[row], random, freedoms), None)._replace(moved=True) for row in moved]
    if len(others) > most:
        others = random.choice(others, most, replace=False, p=weights[others] / weights[others].sum())
    shots += [_shot(network, row, images[row], None if places is None else places[row]) for row in (*good, *others)]
    axes = [axes for axes, free in (((0,), freedoms.flip), ((1,), freedoms.mirror)) if free]
    flips = [*axes, (0, 1)] if len(axes) == 2 else axes
    drawn = random.choice(len(images), most if flips else 0, p=weights / weights.sum())
    for row, flip in sorted({(row, flips[random.integers(len(flips))]) for row in drawn.tolist()}):
        shot = _shot(network, row, np.flip(images[row], flip), None if places is None else np.flip(places[row], flip))
        shots.append(shot._replace(flipped=True))
    return shots


@torch.no_grad()
def remember(network: PatchNetwork, good: list[Features], seed: int) -> None:
    """Fit the network's memories to these images, so that a typical one scores 1 on each."""
    generator = torch.Generator().manual_seed(seed)
    each = -(-REMEMBERED_PATCHES // len(good))
    for scale, maps in enumerate(zip(*(features.scales() for features in good), strict=True)):
        cells = [one[0].flatten(1).T for one in maps]
        patches = torch.cat([own[torch.randperm(len(own), generator=generator)[:each]] for own in cells]).float()
        memory: Memory = memory_of(patches[torch.randperm(len(patches), generator=generator)], KINDS[scale])
        typical = torch.cat([memory.score(one.float()) for one in maps[:: 1 + len(maps) // 50]]).median()
        memory.weights.div_(typical.clamp(min=0.05).square())
        network.memories[scale] = memory
