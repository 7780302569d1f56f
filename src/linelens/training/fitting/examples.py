"""Decoded images with their labels, served as batches of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from linelens.core.targets import Target
from linelens.networks.base import Batch
from linelens.networks.uncut import Uncut

Pictures = np.ndarray | Sequence[np.ndarray]
PIXELS_PER_PASS = {"cpu": 400_000, "cuda": 16_000_000}


@dataclass
class Examples:
    """One entry per row of the dataset. Pictures are (H, W, C), and may differ in size only if listed one by one."""

    targets: tuple[Target, ...]
    images: Pictures
    labels: np.ndarray
    """(N, T) float32, with values standardised."""
    groups: np.ndarray
    overviews: Pictures | None = None
    masks: Pictures | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    resident: dict[int, tuple[np.ndarray, Tensor | None]] = field(default_factory=dict)
    """Arrays by their id, each with its copy on the GPU if there was room. Keeping an array keeps the id its own."""

    def batch(self, rows: np.ndarray, *, training: bool = False) -> Batch:
        overviews, masks = (None if some is None else self._gather(some, rows) for some in (self.overviews, self.masks))
        labels = self._gather(self.labels, rows)
        if overviews is None or not training:
            return Batch(self._gather(self.images, rows), labels, overviews, masks)
        pictures = [self._stored(self.images, row) for row in rows]
        height, width = (max(picture.shape[axis] for picture in pictures) for axis in (0, 1))
        uncut = Uncut(pictures, (len(rows), height, width, overviews.shape[3]), [(False, False)] * len(rows))
        return Batch(torch.empty(0), labels, overviews, masks, uncut)

    def in_order(self, rows: np.ndarray) -> Iterator[Batch]:
        """The rows in batches that need no padding and little memory."""
        for shape, alike in groupby(rows, lambda row: self.images[row].shape):
            run, size = np.array(list(alike)), max(1, PIXELS_PER_PASS[self.device.type] // (shape[0] * shape[1]))
            for start in range(0, len(run), size):
                yield self.batch(run[start : start + size])

    def _gather(self, pictures: Pictures, rows: np.ndarray) -> Tensor:
        if not isinstance(pictures, np.ndarray):
            height, width = np.max([pictures[row].shape[:2] for row in rows], axis=0)
            margins = ([(0, height - len(pictures[row])), (0, width - pictures[row].shape[1]), (0, 0)] for row in rows)
            # Mirrored padding shows nothing that the image does not, so the labels stay true.
            padded = [np.pad(pictures[row], margin, "symmetric") for row, margin in zip(rows, margins, strict=True)]
            return self.on_device(np.stack(padded))
        copy = self._resident(pictures)
        return self.on_device(np.asarray(pictures[rows])) if copy is None else copy[self.on_device(rows)]

    def _stored(self, pictures: Pictures, row: int) -> Tensor:
        """One picture, where it lies."""
        array, place = (pictures, row) if isinstance(pictures, np.ndarray) else (pictures[row], ...)
        copy = self._resident(array)
        return torch.from_numpy(array[place]) if copy is None else copy[place]

    def _resident(self, array: np.ndarray) -> Tensor | None:
        if self.device.type != "cuda":
            return None
        if id(array) not in self.resident:
            free, total = torch.cuda.mem_get_info(self.device)
            fits = array.nbytes < free - total / 3
            self.resident[id(array)] = array, torch.tensor(array, device=self.device) if fits else None
        return self.resident[id(array)][1]

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def rarity(targets: Sequence[Target], labels: np.ndarray) -> np.ndarray:
    """Weights for rows of labels (n, T), under which good and bad parts weigh the same, as do the classes of each."""
    weights = np.zeros(len(labels))
    for target, column in zip(targets, labels.T, strict=True):
        if target.is_class:
            present, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
            sides = np.isin(present, [target.classes.index(name) for name in target.good]).astype(int)
            shares = 1 / (len(set(sides)) * np.bincount(sides)[sides] * counts)
            weights += np.where(np.isnan(column), 1 / len(labels), shares[kinds])
    return weights if weights.any() else weights + 1


def epoch_order(
    examples: Examples, rows: np.ndarray, seed: Sequence[int], *, oversample: bool, emphasis: np.ndarray | None = None
) -> np.ndarray:
    """One epoch of `rows`, shuffled. With `oversample`, by `rarity` times each row's `emphasis`."""
    random = np.random.default_rng(seed)
    if not oversample or not any(target.is_class for target in examples.targets):
        return random.permutation(rows)
    weights = rarity(examples.targets, examples.labels[rows])
    if emphasis is not None:
        weights *= emphasis
    # Systematic sampling: each row appears its expected number of times, rounded up or down.
    shuffled = random.permutation(len(rows))
    marks = (np.arange(len(rows)) + random.random()) / len(rows)
    picks = np.searchsorted(np.cumsum(weights[shuffled]) / weights.sum(), marks).clip(max=len(rows) - 1)
    return random.permutation(rows[shuffled[picks]])
