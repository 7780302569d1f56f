"""Where the monitor's frames come from.

A camera type is one module here, with a subclass of `Source`, and one line below. It is imported only if an address
names it. Any other address is a folder or a file.
"""

import re
from importlib import import_module
from typing import Any, NamedTuple

from linelens.core.errors import needs_extra


class CameraType(NamedTuple):
    address: str
    """A regular expression for the whole address."""
    example: str
    where: str
    """`module.Class`"""
    takes: tuple[str, ...] = ()
    """Which of the settings `rate` and `trigger` apply."""
    extra: str = "line"

    def load(self) -> Any:
        module, name = self.where.split(".")
        with needs_extra(self.extra):
            return getattr(import_module(f"{__name__}.{module}"), name)


CAMERA_TYPES = (
    CameraType(r"(?i)rtsps?://.*", "rtsp://HOST/PATH", "cameras.Rtsp"),
    CameraType(r"(?i)https?://.*", "http://HOST/PATH", "mjpeg.Mjpeg"),
    CameraType(r"usb:\d{1,3}|/dev/(video\d+|v4l/.+)", "usb:0", "cameras.Usb", ("rate",)),
    CameraType(r"basler(-emulator)?(:.+)?", "basler[:SERIAL]", "basler.Basler", ("rate", "trigger"), "basler"),
    CameraType(r"genicam(:.+)?", "genicam[:SERIAL]", "genicam.Genicam", ("rate", "trigger"), "genicam"),
)


def camera_type(address: str) -> CameraType | None:
    return next((kind for kind in CAMERA_TYPES if re.fullmatch(kind.address, address, re.DOTALL)), None)
