"""From pixels to the bytes of an image file."""

import numpy as np

from linelens.frames.opencv import opencv


def encode(pixels: np.ndarray, suffix: str) -> bytes:
    """Grey or RGB pixels in the format that `suffix` names, such as `.png`."""
    cv2 = opencv()
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels)[1].tobytes()
