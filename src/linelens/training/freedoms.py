"""Finds out which augmentations leave a dataset's labels true.

A flip ruins "mounted upside down", a shift ruins "offset in mm" and a change of gain ruins "temperature". Each change
is tried on thumbnails: if changed copies of other parts mislead a nearest-neighbour rule, the change alters the label.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from linelens.core.targets import Target
from linelens.networks.base import planes
from linelens.training.augment import Freedoms
from linelens.training.examples import Examples

SAMPLE, SIDE = 600, 32


def _errors(thumbnails: Tensor, pool: Tensor, labels: Tensor, groups: Tensor, targets: Sequence[Target]) -> Tensor:
    """Each thumbnail's error (n, T) when it takes the labels of the nearest in `pool` from another group."""
    distances = torch.cdist(thumbnails.flatten(1), pool.flatten(1))
    distances[groups[:, None] == groups.repeat(len(pool) // len(groups))] = torch.inf
    misses = (labels - labels[distances.argmin(1) % len(labels)]).abs()
    return torch.where(torch.tensor([target.is_class for target in targets]), misses.clamp(max=1), misses)


def _clearly_worse(changed: Tensor, plain: Tensor) -> bool:
    for after, before in zip(changed.T, plain.T, strict=True):
        known = ~(after - before).isnan()
        rise = (after - before)[known]
        if len(rise) > 1 and rise.mean() > max(0.05, before[known].mean(), 3 * rise.std() / len(rise) ** 0.5):
            return True
    return False


def find_freedoms(examples: Examples, rows: np.ndarray) -> Freedoms:
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:SAMPLE])
    pictures = (examples.batch(sample[index : index + 1]) for index in range(len(sample)))
    shrink = nn.AdaptiveAvgPool2d(SIDE)
    thumbnails = torch.cat([shrink(planes(b.images if b.overviews is None else b.overviews)) for b in pictures]).cpu()
    labels, groups = torch.from_numpy(examples.labels[sample]), torch.from_numpy(examples.groups[sample])
    plain = _errors(thumbnails, thumbnails, labels, groups, examples.targets)

    def harmless(*changes: Callable[[Tensor], Tensor]) -> bool:
        pool = torch.cat([thumbnails, *(change(thumbnails) for change in changes)])
        return not _clearly_worse(_errors(thumbnails, pool, labels, groups, examples.targets), plain)

    gains = (0.2 * torch.linspace(-1, 1, 12)).exp().tolist()
    freedoms = Freedoms(
        mirror=harmless(lambda t: t.flip(3)),
        flip=harmless(lambda t: t.flip(2)),
        transpose=harmless(lambda t: t.transpose(2, 3)),
        shift=harmless(*(partial(torch.roll, shifts=by, dims=(2, 3)) for by in ((0, 1), (0, -1), (1, 0), (-1, 0)))),
        light=harmless(*(partial(torch.mul, other=gain) for gain in gains)),
    )
    # Two flips make a half turn, which can change a label that neither flip changes alone.
    if freedoms.mirror and freedoms.flip and not harmless(lambda t: t.flip(2, 3)):
        return freedoms._replace(flip=False, transpose=False)
    return freedoms._replace(transpose=freedoms.transpose and freedoms.mirror == freedoms.flip)
