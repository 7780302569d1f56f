"""OpenCV, imported only when it is needed: the import takes longer than judging a thousand images."""

from functools import cache
from typing import Any


@cache
def opencv() -> Any:
    """The `cv2` module, silent and single-threaded, since our callers already fill the cores."""
    import cv2

    cv2.setNumThreads(0)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    return cv2
