"""`--ignore`: a region that the model never sees."""

from pathlib import Path

import cv2
import numpy as np

from linelens.core.errors import SettingsError
from linelens.data.masks import read_mask
from linelens.frames.resize import resize
from linelens.frames.view import View, crop, same_shape

BLANK = 112
"""The grey level that takes the region's place."""


def read_ignored(path: str, view: View) -> bytes:
    """The mask as the card keeps it: a PNG of the crop at full resolution, white where it is left out."""
    if view.source_hw is None:
        raise SettingsError("--ignore needs images of one size, and these differ.")
    if not Path(path).is_file():
        raise SettingsError(f"--ignore {path} is not a file.")
    marked = read_mask(Path(path))
    if not same_shape(marked.shape, view.source_hw):
        sizes = "is {}x{}, but the images are {}x{}".format(*marked.shape, *view.source_hw)
        raise SettingsError(f"--ignore {path} {sizes} (height x width).")
    marked = crop(resize(marked.astype(np.float32), view.source_hw) > 0, view)
    if marked.all() or not marked.any():
        covers = "all" if marked.any() else "none"
        raise SettingsError(f"--ignore {path} covers {covers} of the image. Paint the region white, on black.")
    return cv2.imencode(".png", marked.astype(np.uint8) * 255)[1].tobytes()


def ignored_at(png: bytes, size_hw: tuple[int, ...]) -> np.ndarray:
    """Bool (H, W, 1): every pixel of a resized crop that the region touches."""
    marked = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert marked is not None
    return (resize(marked.astype(np.float32), (size_hw[0], size_hw[1])) > 0)[..., None]
