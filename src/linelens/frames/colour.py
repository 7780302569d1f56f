"""The one rule for channels and pixel types, shared by every decoder and by arrays from Python."""

import numpy as np

from linelens.core.errors import FrameError
from linelens.frames.frame import check_size
from linelens.frames.opencv import opencv


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """(H, W) luma by ITU-R BT.601: the brightness that a JPEG stores, so JPEGs need no colour decoding."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] == 1:
        return pixels[:, :, 0]
    if pixels.dtype.kind == "f" and colourfulness(pixels) == 0:
        return pixels[:, :, 0]  # Weighted floats would not add up to exactly the same value.
    cv2 = opencv()
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 3 and pixels.shape[2] == 3:
        return pixels
    cv2 = opencv()
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def colourfulness(pixels: np.ndarray) -> float:
    """The largest difference between a pixel's green and its red or blue; 0 for grey."""
    if pixels.ndim == 2:
        return 0.0
    cv2 = opencv()
    red, green, blue = cv2.split(pixels)
    return max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF))


def standard(pixels: np.ndarray, *, grey: bool = False) -> np.ndarray:
    """Any image array as (H, W) or (H, W, 3) of uint8, uint16 or float32, with its values kept and alpha dropped."""
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4)):
        raise FrameError(f"expected an image of shape (H, W) or (H, W, 3), not {pixels.shape}{_shape_advice(pixels)}")
    check_size(*pixels.shape[:2])
    if pixels.ndim == 3:
        pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, 0]
    kind, width = pixels.dtype.kind, pixels.dtype.itemsize
    if kind not in "uif":
        raise FrameError(f"expected pixels that are numbers, not {pixels.dtype}")
    if kind == "u" and width <= 2:
        pixels = np.asarray(pixels, np.uint8 if width == 1 else np.uint16)
    else:
        with np.errstate(over="ignore"):
            pixels = np.asarray(pixels, np.float32)
    return to_grey(pixels) if grey else pixels


def _shape_advice(pixels: np.ndarray) -> str:
    if pixels.ndim == 3 and pixels.shape[2] == 2:
        return "; for 16-bit grey as pairs of bytes give array.view('<u2'), and for YUYV or alpha give array[:, :, 0]"
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4):
        return "; if the channels come first, give numpy.moveaxis(array, -3, -1)"
    return ""


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """For a decoder that knows a second channel to be alpha. In a bare array, it could be anything."""
    return pixels[:, :, 0] if pixels.ndim == 3 and pixels.shape[2] == 2 else pixels


def upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """Turn stored pixels as an EXIF or TIFF orientation says, so that they look as in a picture viewer."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
