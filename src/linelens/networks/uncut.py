"""Cuts windows out of images without touching their other pixels."""

from typing import NamedTuple

import torch
from torch import Tensor


def cut(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The pixels (B, N * w * w * C) of images (B, H, W, C) where rows (B, N, w) cross columns (B, N, w)."""
    count, _, width, channels = images.shape
    if channels > 1:
        columns = (columns[..., None] * channels + torch.arange(channels, device=images.device)).flatten(2)
    offsets = (rows * (width * channels))[..., :, None] + columns[..., None, :]
    return images.reshape(count, -1).gather(1, offsets.flatten(1))


class Uncut(NamedTuple):
    """Stands for a batch of large images, padded to one shape and flipped. Building it would cost more than a step."""

    pictures: list[Tensor]
    """(H, W, C) each, where they lie in the store."""
    shape: tuple[int, int, int, int]
    flips: list[tuple[bool, bool]]
    """Of each picture's rows and columns."""

    def cut(self, rows: Tensor, columns: Tensor) -> Tensor:
        parts = []
        for picture, flips, *lines in zip(self.pictures, self.flips, rows, columns, strict=True):
            for axis, side in enumerate(picture.shape[:2]):
                line = (self.shape[1 + axis] - 1 - lines[axis] if flips[axis] else lines[axis]) % (2 * side)
                lines[axis] = line.minimum(2 * side - 1 - line)[None].to(picture.device)  # mirrored padding
            parts.append(cut(picture[None], *lines))
        return torch.cat(parts).to(rows.device)
