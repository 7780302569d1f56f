"""Numbers that describe a picture: its vitals, for drift alarms, and its fingerprint."""

import hashlib

import numpy as np

from linelens.frames.colour import standard, to_grey
from linelens.frames.opencv import opencv


def vitals(prepared: np.ndarray) -> dict[str, float]:
    """Of a network input (H, W, C), on its 0..255 scale: the mean level, and the mean step between neighbours."""
    cv2 = opencv()
    grey = to_grey(prepared)
    pairs = [(grey[1:], grey[:-1]), (grey[:, 1:], grey[:, :-1])]
    steps = [cv2.norm(first, second, cv2.NORM_L1) / first.size for first, second in pairs if first.size]
    return {"brightness": cv2.mean(grey)[0], "sharpness": sum(steps) / max(len(steps), 1)}


def fingerprint(pixels: np.ndarray) -> bytes:
    """Eight bytes that identify a source picture by its grey pixels, whatever file held it."""
    grey = np.ascontiguousarray(standard(pixels, grey=True))
    digest = hashlib.sha256(b"%dx%d" % grey.shape)
    digest.update(grey.data)
    return digest.digest()[:8]
