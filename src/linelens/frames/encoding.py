"""From pixels to the bytes of an image file."""

import numpy as np

from linelens.frames.opencv import opencv


def encode(pixels: np.ndarray, suffix: str, *, jpeg_quality: int | None = None) -> bytes:
    """Grey or RGB pixels in the format that `suffix` names, such as `.png`."""
    cv2 = opencv()
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, stored, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if jpeg_quality else [])[1].tobytes()
