"""Raw frames of a colour sensor, in which each pixel saw only red, green or blue."""

import numpy as np

from linelens.core.errors import FrameError, SettingsError
from linelens.frames.colour import colourfulness
from linelens.frames.opencv import opencv

PATTERNS = ("rggb", "bggr", "grbg", "gbrg")
"""The colours of the top left 2x2 pixels, in reading order."""
NO_MOSAIC = "none"
_BLOCK = 12
_BLOCKS_ACROSS = 16


def bayer_pattern(typed: str) -> str:
    """One of PATTERNS or NO_MOSAIC, from `RGGB` or from a camera's pixel format, such as `BayerRG8`."""
    name = typed.strip().lower().removeprefix("bayer").strip(" _").rstrip("0123456789p")
    for pattern in PATTERNS:
        if name in (pattern, pattern[:2]):
            return pattern
    if name == NO_MOSAIC:
        return name
    raise SettingsError(
        f"--bayer {typed}: expected {', '.join(PATTERNS)}, the camera's pixel format (such as BayerRG8), or none."
    )


def demosaic(pixels: np.ndarray, pattern: str) -> np.ndarray:
    """RGB (H, W, 3) of the same type. A picture that has its colours already is left as it is."""
    if pixels.ndim == 3:
        if colourfulness(pixels):
            return pixels
        pixels = pixels[:, :, 0]
    if pixels.dtype.kind != "u" or min(pixels.shape) < 4:
        raise FrameError("a raw Bayer frame must have unsigned 8 or 16-bit pixels, and at least 4x4 of them")
    cv2 = opencv()
    return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))


def likely_pattern(grey: np.ndarray) -> str | None:
    """`rggb` or `grbg` if the (H, W) picture looks like a mosaic. Red cannot be told from blue.

    Where a scene has colour, a mosaic repeats every two pixels both across and down. Stripes, such as those of
    interlacing or of a sensor with two read-outs, repeat one way only.
    """
    if min(grey.shape) < _BLOCK + 2:
        return None
    ys, xs = (
        np.unique(np.linspace(0, side - _BLOCK - 2, _BLOCKS_ACROSS).astype(int) & ~1)[:, None] + np.arange(_BLOCK + 2)
        for side in grey.shape
    )
    blocks = grey[ys[:, None, :, None], xs[None, :, None, :]].astype(np.float32).reshape(-1, _BLOCK + 2, _BLOCK + 2)
    smooth = (blocks[:, :-2] + 2 * blocks[:, 1:-1] + blocks[:, 2:]) / 4
    smooth = (smooth[:, :, :-2] + 2 * smooth[:, :, 1:-1] + smooth[:, :, 2:]) / 4
    detail = blocks[:, 1:-1, 1:-1] - smooth
    signs = np.resize(np.array([1, -1], np.float32), _BLOCK)
    across, down, both = ((detail * wave).mean((1, 2)) for wave in (signs, signs[:, None], signs * signs[:, None]))
    strength = np.sqrt(2 * np.minimum(across**2, down**2) + both**2)
    coloured = (strength > 0.7 * detail.std((1, 2))) & (strength > 0.03 * np.abs(smooth).mean((1, 2)) + 1)
    if coloured.mean() < 0.03:
        return None
    # Red and blue lie on one diagonal and the greens on the other, which sets the sign of this product.
    return "rggb" if (across * down)[coloured].sum() >= 0 else "grbg"


def mosaic_advice(pattern: str) -> str:
    """What to do about pictures for which `likely_pattern` gave `pattern`."""
    return (
        f"give --bayer {pattern} (or {pattern[::-1]}, if the camera's pixel format is Bayer{pattern[:1:-1].upper()}), "
        "or --bayer none if the sensor is grey"
    )
