"""Finds out which augmentations leave a dataset's labels true.

A flip ruins "mounted upside down", a shift ruins "offset in mm" and a change of gain ruins "temperature". Each change
is tried on thumbnails: if changed copies of other parts mislead a nearest-neighbour rule, the change alters the label.
That rule cannot follow a part that moves about, so a tiny network is also asked whether a flip swaps its answers.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from linelens.core.targets import Target, score_slices
from linelens.evaluation.metrics import confusion
from linelens.networks.base import Batch, Blueprint, Network, planes
from linelens.networks.compact import build_compact
from linelens.networks.options import NetworkOptions
from linelens.training.fitting.augment import Freedoms, safe, vary_camera
from linelens.training.fitting.examples import Examples, rarity
from linelens.training.fitting.objective import MixedLoss

SAMPLE, SIDE = 600, 32
FEWEST_OF_A_CLASS = 10
TEXTURE_SAMPLE, TEXTURE_SIDE = 300, 128
PROBE_SIDE, PROBE_STEPS = 64, 200


def _errors(thumbnails: Tensor, pool: Tensor, labels: Tensor, groups: Tensor, targets: Sequence[Target]) -> Tensor:
    """Each thumbnail's error (n, T) when it takes the labels of the nearest in `pool` from another group."""
    distances = torch.cdist(thumbnails.flatten(1), pool.flatten(1))
    distances[groups[:, None] == groups.repeat(len(pool) // len(groups))] = torch.inf
    misses = (labels - labels[distances.argmin(1) % len(labels)]).abs()
    return torch.where(torch.tensor([target.is_class for target in targets]), misses.clamp(max=1), misses)


def _clearly_worse(changed: Tensor, plain: Tensor, labels: Tensor, targets: Sequence[Target]) -> bool:
    """On the whole, or for most of one class: a rare class would be lost in the mean."""

    def rises(after: Tensor, before: Tensor, least: float) -> bool:
        rise = after - before
        if len(rise) < 3:
            return False
        return rise.mean().item() > max(least, before.mean().item(), 3 * rise.std().item() / len(rise) ** 0.5)

    for target, after, before, truth in zip(targets, changed.T, plain.T, labels.T, strict=True):
        known = ~(after - before).isnan()
        classes = [known & (truth == label) for label in range(len(target.classes))]
        if rises(after[known], before[known], 0.05) or any(rises(after[own], before[own], 0.5) for own in classes):
            return True
    return False


def _sample(examples: Examples, count: int) -> np.ndarray:
    """About `count` rows, with some of every class."""
    shuffled = np.random.default_rng(0).permutation(len(examples.labels))
    some = [
        shuffled[column[shuffled] == label][:FEWEST_OF_A_CLASS]
        for target, column in zip(examples.targets, examples.labels.T, strict=True)
        for label in range(len(target.classes))
    ]
    return np.unique(np.concatenate([shuffled[:count], *some]))


def _quick_network(pictures: Tensor, labels: Tensor, targets: tuple[Target, ...]) -> Network:
    """Fitted to square pictures (n, S, S, C) with shifts alone."""
    torch.default_generator.manual_seed(0)
    network = build_compact(Blueprint(targets, pictures.shape[3], (PROBE_SIDE, PROBE_SIDE), NetworkOptions()), blocks=3)
    optimiser, objective = torch.optim.AdamW(network.parameters(), 5e-3, fused=True), MixedLoss(targets, 0)
    shifts = Freedoms(mirror=False, flip=False, transpose=False, light=False)
    weights = torch.from_numpy(rarity(targets, labels.numpy()))
    with torch.enable_grad():
        for step in range(PROBE_STEPS):
            optimiser.param_groups[0]["lr"] = 5e-3 * (1 - step / PROBE_STEPS)
            rows = torch.multinomial(weights, 32, replacement=True)
            optimiser.zero_grad()
            network.loss(safe(Batch(pictures[rows], labels[rows]), shifts, strong=True), objective).backward()
            optimiser.step()
    return network.eval()


def _swaps(before: Tensor, after: Tensor, labels: Tensor, targets: Sequence[Target]) -> bool:
    """Whether a change turns two classes into each other, or reverses a value. Mere confusion does neither."""
    for target, span, truth in zip(targets, score_slices(targets), labels.T, strict=True):
        if target.is_class:
            right = before[:, span].argmax(1) == truth
            counts = confusion(truth[right].numpy(), after[right, span].argmax(1).numpy(), target.width)
            turned = (counts > 0.6 * counts.sum(1, keepdims=True)) & (counts >= 3) & ~np.eye(target.width, dtype=bool)
            if (turned & turned.T).any():
                return True
        elif torch.stack([before[:, span.start], after[:, span.start]]).corrcoef()[0, 1] < -0.5:
            return True
    return False


@torch.no_grad()
@torch.random.fork_rng(devices=[])  # it runs within a fit, whose random numbers a resumed run must repeat
def find_freedoms(examples: Examples) -> Freedoms:
    sample = _sample(examples, SAMPLE)
    pictures = (examples.batch(sample[index : index + 1]) for index in range(len(sample)))
    shrink = nn.AdaptiveAvgPool2d(PROBE_SIDE)
    small = torch.cat([shrink(planes(b.images if b.overviews is None else b.overviews)) for b in pictures]).cpu()
    thumbnails = nn.functional.adaptive_avg_pool2d(small, SIDE)
    labels, groups = torch.from_numpy(examples.labels[sample]), torch.from_numpy(examples.groups[sample])
    plain = _errors(thumbnails, thumbnails, labels, groups, examples.targets)

    def harmless(*changes: Callable[[Tensor], Tensor]) -> bool:
        pool = torch.cat([thumbnails, *(change(thumbnails) for change in changes)])
        changed = _errors(thumbnails, pool, labels, groups, examples.targets)
        return not _clearly_worse(changed, plain, labels, examples.targets)

    network = _quick_network(small.permute(0, 2, 3, 1).contiguous(), labels, examples.targets)

    def free(turn: Callable[[Tensor], Tensor]) -> bool:
        before, after = (network(one.permute(0, 2, 3, 1)).outputs for one in (small, turn(small)))
        return harmless(turn) and not _swaps(before, after, labels, examples.targets)

    gains = (0.2 * torch.linspace(-1, 1, 12)).exp().tolist()
    freedoms = Freedoms(
        mirror=free(lambda t: t.flip(3)),
        flip=free(lambda t: t.flip(2)),
        transpose=free(lambda t: t.transpose(2, 3)),
        shift=harmless(*(partial(torch.roll, shifts=by, dims=(2, 3)) for by in ((0, 1), (0, -1), (1, 0), (-1, 0)))),
        light=harmless(*(partial(torch.mul, other=gain) for gain in gains)),
    )
    # Two flips make a half turn, which can change a label that neither flip changes alone.
    if freedoms.mirror and freedoms.flip and not free(lambda t: t.flip(2, 3)):
        return freedoms._replace(flip=False, transpose=False)
    return freedoms._replace(transpose=freedoms.transpose and freedoms.mirror == freedoms.flip)


def _texture(pictures: Tensor) -> Tensor:
    """(B, 2): the logarithms of the contrast and of the finest detail."""
    pixels = pictures.float()
    detail = (pixels.diff(dim=1).abs().mean((1, 2, 3)) + pixels.diff(dim=2).abs().mean((1, 2, 3))) / 2
    return (torch.stack([pixels.std((1, 2)).mean(1), detail], 1) + 0.1).log()


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def camera_is_free(examples: Examples, *, tone: bool) -> bool:
    """Whether `vary_camera` leaves the labels true. It does not for "rough" and "smooth", which thumbnails hide."""
    torch.default_generator.manual_seed(0)
    sample = _sample(examples, TEXTURE_SAMPLE)
    pictures = [examples.images[row] for row in sample]
    height, width = np.min([picture.shape[:2] for picture in pictures], axis=0).clip(max=TEXTURE_SIDE)
    middles = [one[(len(one) - height) // 2 :, (one.shape[1] - width) // 2 :][:height, :width] for one in pictures]
    batch = Batch(torch.from_numpy(np.stack(middles)), torch.from_numpy(examples.labels[sample]))
    plain, groups = _texture(batch.images), torch.from_numpy(examples.groups[sample])
    changed = torch.cat([_texture(vary_camera(batch, tone=tone).images) for _ in range(4)])
    after, before = (_errors(plain, pool, batch.labels, groups, examples.targets) for pool in (changed, plain))
    return not _clearly_worse(after, before, batch.labels, examples.targets)
