"""Anti-aliased resizing, built from the exact halvings that OpenCV does many times faster than other factors."""

import numpy as np

from linelens.frames.opencv import opencv


def _halve(pixels: np.ndarray, rows: bool = True, columns: bool = True) -> np.ndarray:
    """Average pairs of pixels. An odd last row or column is repeated, so that none is lost."""
    cv2 = opencv()
    height, width = pixels.shape[:2]
    below, beside = rows * height % 2, columns * width % 2
    if below or beside:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    size_wh = ((width + beside) >> columns, (height + below) >> rows)
    return cv2.resize(pixels, size_wh, interpolation=cv2.INTER_AREA if rows and columns else cv2.INTER_LINEAR)


def resize(pixels: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    """Resize (H, W) or (H, W, 3) pixels. Every source pixel counts towards the result."""
    height, width = size_hw
    if pixels.shape[:2] == (2 * height, 2 * width):  # the usual case, in which Python would cost as much as OpenCV
        cv2 = opencv()
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    while pixels.shape[0] >= 2 * height or pixels.shape[1] >= 2 * width:
        pixels = _halve(pixels, pixels.shape[0] >= 2 * height, pixels.shape[1] >= 2 * width)
    if pixels.shape[:2] == (height, width):
        return pixels
    cv2 = opencv()
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def at_most(pixels: np.ndarray, longest: int) -> np.ndarray:
    """The same picture with no side over `longest` pixels. A smaller one is not enlarged."""
    height, width = pixels.shape[:2]
    scale = min(1.0, longest / max(height, width))
    return resize(pixels, (max(1, round(height * scale)), max(1, round(width * scale))))


def reduce(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Shrink (H, W, C) pixels by a power of two, to (ceil(H / factor), ceil(W / factor), C)."""
    if factor < 1 or factor & (factor - 1):
        raise ValueError(f"The factor must be a power of two, not {factor}.")
    channels = pixels.shape[2]
    for _ in range(int(factor).bit_length() - 1):
        pixels = _halve(pixels)
    return pixels.reshape(*pixels.shape[:2], channels)
