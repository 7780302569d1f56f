"""Augmentation, on whole batches and on the training device.

The safe kind never zooms, since size is often the cue for a value, and never crops, so no defect can leave the image.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from linelens.core.errors import SettingsError
from linelens.networks.base import Batch, planes

SHIFT, TURN_DEGREES, GAIN = 0.06, 6.0, 0.12
"""How far a part may lie from its usual place, and how much the light may drift, on any line."""
PARTS = 4
"""A batch is cut into this many parts, each with its own geometry: far cheaper than one per image, and as good."""


class Freedoms(NamedTuple):
    """The changes that leave a dataset's labels true."""

    mirror: bool = True
    flip: bool = True
    transpose: bool = True
    shift: bool = True
    light: bool = True


def drifted(picture: np.ndarray, random: np.random.Generator, freedoms: Freedoms) -> np.ndarray:
    """Another shot of the same part (H, W, C): a little moved and turned, in a little more or less light."""
    height, width = picture.shape[:2]
    turn, across, down, gain = random.uniform(-1, 1, 4) * [*[freedoms.shift] * 3, freedoms.light]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), TURN_DEGREES * turn * random.integers(2), 1)
    matrix[:, 2] += np.round([SHIFT * width * across, SHIFT * height * down])
    # What comes into view is not known, so it is made up in several ways.
    border = random.choice([cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_WRAP], p=[0.5, 0.3, 0.2])
    moved = cv2.warpAffine(picture, matrix, (width, height), borderMode=int(border))
    return cv2.addWeighted(moved, 1 + GAIN * gain, moved, 0, 0).reshape(picture.shape)


def _move(batch: Batch, freedoms: Freedoms, strong: bool) -> Batch:
    allowed = torch.tensor([freedoms.flip, freedoms.mirror, freedoms.transpose])
    coins = ((torch.rand(PARTS, 3) < 0.5) & allowed).tolist()
    if batch.uncut:
        flips = [tuple(coins[index % PARTS][:2]) for index in range(len(batch.labels))]
        overviews, masks = (
            None
            if pictures is None
            else torch.stack([_flipped(one, *flip) for one, flip in zip(pictures, flips, strict=True)])
            for pictures in (batch.overviews, batch.masks)
        )
        return batch._replace(overviews=overviews, masks=masks, uncut=batch.uncut._replace(flips=flips))
    height, width = batch.images.shape[1:3]
    reach = max(2, round((0.08 if strong else SHIFT) * max(height, width))) if freedoms.shift else 0
    reaches = [min(reach, side // 6) for side in (height, width)]
    shifts = torch.stack([torch.randint(-most, most + 1, (PARTS,)) for most in reaches], 1).tolist()

    def apply(pictures: Tensor) -> Tensor:
        parts = []
        for part, (flip, mirror, transpose), shift in zip(pictures.chunk(PARTS), coins, shifts, strict=False):
            part = _flipped(part, flip, mirror)
            part = part.transpose(1, 2) if transpose and height == width else part
            # What leaves one edge comes back at the other.
            parts.append(part.roll([round(by * pictures.shape[1] / height) for by in shift], (1, 2)) if reach else part)
        return torch.cat(parts)

    return batch._replace(images=apply(batch.images), masks=None if batch.masks is None else apply(batch.masks))


def _flipped(pictures: Tensor, rows: bool, columns: bool) -> Tensor:
    axes = [axis for axis, wanted in ((-3, rows), (-2, columns)) if wanted]
    return pictures.flip(axes) if axes else pictures


def _relight(pictures: Tensor, strong: bool) -> Tensor:
    """Vary the gain, its slope across the image, and the black level of pictures (B, H, W, C)."""
    gain, slope, offset = (torch.rand(3, len(pictures), 1, 1, 1, device=pictures.device) * 2 - 1) * (2 if strong else 1)
    across = torch.linspace(-1, 1, pictures.shape[2], device=pictures.device)[:, None]
    return torch.addcmul(6 * offset, pictures.float(), (0.2 * gain).exp() * (1 + 0.1 * slope * across)).clamp_(0, 255)


def safe(batch: Batch, freedoms: Freedoms, *, strong: bool = False) -> Batch:
    """`strong` changes are for videos, where a network would otherwise know each one by its place and light."""
    batch = _move(batch, freedoms, strong)
    if not freedoms.light:
        return batch
    if batch.overviews is not None:
        return batch._replace(overviews=_relight(batch.overviews, strong))
    return batch._replace(images=_relight(batch.images, strong))


def vary_camera(batch: Batch, *, tone: bool) -> Batch:
    """Vary sharpness and noise as lenses and sensors do, and with `tone`, the contrast and the mid-tones."""
    images = batch.images.float()
    contrast, bend, blur, noise = torch.rand(4, len(images), 1, 1, 1, device=images.device) * 2 - 1
    if tone:
        images = images.mean((1, 2), keepdim=True).lerp(images, (0.35 * contrast).exp()).clamp_(0, 255)
        images = torch.addcmul(images, images * (0.45 / 255 * bend), 255 - images)
    soft = images.roll(1, 1) + images + images.roll(-1, 1)
    soft = (soft.roll(1, 2) + soft + soft.roll(-1, 2)) / 9
    images = images.lerp(soft, 0.8 * blur).addcmul_(torch.randn_like(images[:1]), 4 * noise.clamp(min=0))
    return batch._replace(images=images)


def weld_paper(batch: Batch) -> Batch:
    """The weld paper's Fig. 7: a horizontal flip, brightness and contrast jitter, then an affine map."""
    if batch.uncut:
        raise SettingsError("Scouts cannot use the weld paper's augmentation. Add --set augment=safe.")
    images = planes(batch.images)
    count, _, height, width = images.shape
    mirror, bright, contrast, turn, zoom, across, down = torch.rand(7, count, device=images.device) * 2 - 1
    images = images * (1 + 0.2 * bright[:, None, None, None])
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, 1 + 0.2 * contrast[:, None, None, None]).clamp(0, 255)
    cos, sin = ((1 + 0.02 * zoom) * function(math.radians(5) * turn) for function in (torch.cos, torch.sin))
    side = torch.where(mirror < 0, -1, 1)
    matrix = [side * cos, -side * sin * height / width, 0.1 * across, sin * width / height, cos, 0.1 * down]
    grid = nn.functional.affine_grid(
        torch.stack(matrix, 1).reshape(count, 2, 3), list(images.shape), align_corners=False
    )
    warped = nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return batch._replace(images=warped.permute(0, 2, 3, 1), masks=None)
