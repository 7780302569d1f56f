"""The one thing that every source yields."""

from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Frame:
    """One picture, or the reason why there is none."""

    pixels: np.ndarray | None
    """(H, W) grey or (H, W, 3) RGB; uint8, uint16 or float32, as recorded. None for a fault."""
    file: str = ""
    index: int = 0
    """Position in its file, from 0."""
    time_s: float | None = None
    """Seconds since the file's first frame, where the recording rate is known."""
    fault: str = ""
