"""Batches for the tuned branch: small crops around the places that matter.

A crop hides the background and the light, which go with the label in many sets, and it costs a fraction of an image.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from linelens.networks.base import Batch, planes
from linelens.networks.patches.cells import UNKNOWN, resized
from linelens.networks.patches.tuned import TunedBranch
from linelens.training.fitting.examples import Examples

SIDE = 96
PEAKS = 3
"""The false alarms that are kept for each image."""
STEPS_BEFORE_LOOKING = 200
"""Until then, the frozen head knows better than the branch where the defects are."""


@dataclass(kw_only=True)
class Crops(Examples):
    """Its one target is the branch's. `masks` are maps of places, or None for image labels alone."""

    branch: TunedBranch
    first_guess: Callable[[int], tuple[Tensor, Tensor]]
    """A row's heat (classes, h, w) before the branch has looked at it, and the memory's hint (h, w)."""
    hints: dict[int, Tensor] = field(default_factory=dict)
    spots: dict[int, np.ndarray] = field(default_factory=dict)
    """By row: (n, 2) places of its defect, or where that is known or there is none, of its false alarms."""
    marks: dict[int, list[np.ndarray]] = field(default_factory=dict)
    """By row: for each marked class, (n, 2) of its pixels."""
    served: int = 0
    looked_pixels: int = 0

    def batch(self, rows: np.ndarray, *, training: bool = False) -> Batch:
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        self.served += 1
        # Looking over whole images gets no more pixels than the crops do, however large the images are.
        if self.looked_pixels < (self.served - STEPS_BEFORE_LOOKING) * len(rows) * SIDE**2 and rows[0] in self.spots:
            self._look(rows[0])
        pictures, labels, places = zip(*(self._crop(row, random) for row in rows.tolist()), strict=True)
        images, marks = (self.on_device(np.stack(crops)) for crops in (pictures, places))
        return Batch(images, self.on_device(np.array(labels, np.float32)[:, None]), masks=marks)

    def _is_defect(self, row: int) -> bool:
        return bool(self.branch.defects[int(self.labels[row, 0])])

    def _marks(self, row: int) -> list[np.ndarray]:
        if row not in self.marks:
            places = np.zeros((1, 1)) if self.masks is None else self.masks[row][..., 0]
            found = [np.argwhere(places == number) for number in np.unique(places[places > 0])]
            self.marks[row] = [pixels[:: 1 + len(pixels) // 500] for pixels in found]
        return self.marks[row]

    @torch.no_grad()
    def _look(self, row: int) -> None:
        heat = self.branch.eval().heat(planes(self.on_device(self.images[row][None])))[0]
        self.branch.train()
        self.looked_pixels += self.images[row][..., 0].size
        self.spots[row] = self._peaks(row, heat)

    def _peaks(self, row: int, heat: Tensor) -> np.ndarray:
        seeks_defect = self._is_defect(row) and not self._marks(row)
        cells = heat[int(self.labels[row, 0])] if seeks_defect else (heat - 1e4 * (1 - self.branch.defects)).amax(0)
        if seeks_defect:
            cells = cells + resized(self.hints[row][None, None], cells)[0, 0]
        if self.masks is not None and self._marks(row):
            marked = nn.functional.adaptive_max_pool2d(planes(self.on_device(self.masks[row][None])), cells.shape)
            cells = cells - 1e4 * (nn.functional.max_pool2d(marked, 3, 1, 1)[0, 0] > 0)
        cells = cells - 1e4 * (cells < nn.functional.max_pool2d(cells[None], 5, 1, 2)[0])
        best = cells.flatten().topk(1 if seeks_defect else min(PEAKS, cells.numel())).indices.cpu().numpy()
        return (np.column_stack(np.unravel_index(best, cells.shape)) + 0.5) / cells.shape * self.images[row].shape[:2]

    def _crop(self, row: int, random: np.random.Generator) -> tuple[np.ndarray, float, np.ndarray]:
        image, marks, label = self.images[row], self._marks(row), float(self.labels[row, 0])
        if row not in self.spots:
            heat, self.hints[row] = self.first_guess(row)
            self.spots[row] = self._peaks(row, heat)
        spots = self.spots[row]
        if marks and random.random() < 0.8:
            spots = marks[random.integers(len(marks))]
        elif not self._is_defect(row) and random.random() < 0.25:
            spots = random.random((1, 2)) * image.shape[:2]
        centre = spots[random.integers(len(spots))] + random.uniform(-SIDE / 4, SIDE / 4, 2)
        top, left = np.clip(centre - SIDE / 2, 0, np.maximum(np.subtract(image.shape[:2], SIDE), 0)).astype(int)

        def cut(picture: np.ndarray) -> np.ndarray:
            piece = picture[top : top + SIDE, left : left + SIDE]
            missing = [(0, SIDE - piece.shape[0]), (0, SIDE - piece.shape[1]), (0, 0)]
            return piece if piece.shape[:2] == (SIDE, SIDE) else np.pad(piece, missing, "symmetric")

        if self.masks is None or not marks:
            return cut(image), label, np.full((SIDE, SIDE, 1), UNKNOWN if self._is_defect(row) else 0, np.int16)
        places = cut(self.masks[row])
        shown = np.unique(places[places > 0]) - 1
        if not len(shown):
            shown = np.flatnonzero(self.branch.defects.flatten().cpu() == 0)[:1]
        return cut(image), float(shown[0]) if len(shown) == 1 else np.nan, places
