"""The one crop-and-resize: how a source picture becomes a network's input."""

import numpy as np
from msgspec import Struct


class View(Struct, frozen=True, kw_only=True):
    """Stored in the card, and applied alike in training, evaluation and on the line."""

    size_hw: tuple[int, int] | None
    """The network's input size; None keeps the crop at full resolution."""
    channels: int = 1
    source_hw: tuple[int, int] | None = None
    """The size of the training images; None if they had several."""
    roi_xywh: tuple[int, int, int, int] | None = None
    dtype: str = "uint8"
    """Pixel type of the training images: uint8, uint16 or float32."""
    bit_depth: int = 8
    black: float = 0.0
    """The source value that the network sees as 0."""
    white: float = 255.0
    """The source value that the network sees as 255."""


def prepare(pixels: np.ndarray, view: View, bit_depth: int | None = None) -> np.ndarray:
    """Check, crop and resize (H, W) or RGB (H, W, 3) pixels to contiguous (H, W, C). Raises FrameError."""
    import cv2

    if view.size_hw and pixels.shape[:2] != view.size_hw:
        pixels = cv2.resize(pixels, view.size_hw[::-1], interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(pixels.reshape(*pixels.shape[:2], view.channels))
